//! `shardcat plugin new`, `build` and `test`, which need no proxy.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand, value_parser};
use shardcat_config::map_file_text;
use shardcat_control::Content;
use shardcat_devkit::trial::{Column, Trial};
use shardcat_devkit::{Kind, Language, Project};
use shardcat_placement::limits;

use crate::plugin::{by_name, setting};

#[derive(Subcommand)]
pub enum Command {
    /// Start a plugin from a small working example
    New {
        #[arg(long)]
        lang: Language,
        #[arg(long)]
        kind: Kind,
        /// The folder to make, which also names the plugin
        name: PathBuf,
    },
    /// Build a project's component, NAME.wasm
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Try a plugin without a proxy, and fail if it crashes or would hide rows
    Test(Test),
}

#[derive(Args)]
pub struct Test {
    /// A project's folder, which is built first if it has changed; a .wasm component; or a default plugin's name
    #[arg(default_value = ".")]
    plugin: String,
    /// As in the configuration
    #[arg(long = "property", short, value_name = "NAME=VALUE", value_parser = setting)]
    properties: Vec<(String, String)>,
    /// How many nodes there are, called dn0, dn1 and so on
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=limits::SHARDS as i64))]
    nodes: u32,
    /// A map file of a partition function
    #[arg(long = "file", short, value_name = "NAME=PATH", value_parser = setting)]
    files: Vec<(String, String)>,
    /// A column of a partition function's key: int, text, bytes, date or datetime. The default is id:int
    #[arg(long = "column", short, value_name = "NAME:TYPE")]
    columns: Vec<Column>,
    /// Your own keys for a partition function: one on each line, with commas between its columns
    #[arg(long, value_name = "PATH")]
    sample: Option<String>,
    /// A statement for a Catlet, without a hint. Each SELECT that the Catlet runs finds three made-up rows
    #[arg(long = "statement", short, value_name = "SQL")]
    statements: Vec<String>,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New { lang, kind, name } => {
                let project = Project::create(&name, lang, kind)?;
                let (folder, source) = (name.display(), name.join(project.main_source()));
                let steps = project.preparation().into_iter().chain(["shardcat plugin build", "shardcat plugin test"]);
                let steps: String = steps.map(|step| format!("\n    {step}")).collect();
                Ok(writeln!(stdout(), "Edit {}, or try it as it is:\n    cd {folder}{steps}", source.display())?)
            }
            Self::Build { folder } => {
                let project = Project::open(&folder)?;
                project.build()?;
                Ok(writeln!(stdout(), "built {}", project.component().display())?)
            }
            Self::Test(test) => test.run().await,
        }
    }
}

impl Test {
    async fn run(self) -> Result<()> {
        let Self { plugin, properties, nodes, files, columns, sample, statements } = self;
        let read_text = |path: String| Ok(map_file_text(&path, &Content::Path((&path).into()).read()?)?);
        let properties = by_name(properties, Ok)?.into_iter().collect();
        let files = by_name(files, read_text)?.into_iter().collect();
        let sample = sample.map(read_text).transpose()?;
        let mut trial = Trial { nodes, properties, files, columns, sample, statements, cache: None };
        let mut path = PathBuf::from(&plugin);
        if path.is_dir() {
            let project = Project::open(&path)?;
            if !project.is_built() {
                project.build()?;
            }
            (path, trial.cache) = (project.component(), Some(project.cache()));
        }
        let component = if plugin.contains(['.', '/']) || path.exists() {
            Content::Path(path.clone()).read()?
        } else {
            let catlet = shardcat_builtin::CATLETS.iter().find(|catlet| catlet.name == plugin);
            let default = shardcat_builtin::component(&plugin).or(catlet.map(|catlet| catlet.component));
            default.with_context(|| format!("no folder or default plugin is called {plugin}"))?.into()
        };
        trial.run(&path.file_stem().unwrap_or_default().to_string_lossy(), &component, &mut stdout()).await
    }
}
