//! `shardcat serve`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use shardcat_control::{Control, TableName};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;

pub async fn run(config: &Path, allow_misplaced: &[TableName]) -> Result<()> {
    let loaded = shardcat_config::load(config)?;
    crate::start_log(Level::INFO, loaded.config.server.json_log);
    for note in &loaded.notes {
        tracing::info!("{note}");
    }
    let hangup = signal(SignalKind::hangup())?;
    let control = Control::start_from(loaded.config, loaded.bundle, allow_misplaced).await?;
    tokio::spawn(reload(control.clone(), hangup));
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let drain = async move {
        terminate.recv().await;
        tracing::info!("stopping once the open transactions have ended");
    };
    tokio::select! {
        served = shardcat_server::serve(control.clone(), drain) => served?,
        _ = interrupt.recv() => {}
    }
    control.leave().await;
    Ok(())
}

async fn reload(control: Arc<Control>, mut hangup: Signal) {
    while hangup.recv().await.is_some() {
        // It logs its own outcome.
        let _ = control.admin("SIGHUP", "RELOAD").await;
    }
}
