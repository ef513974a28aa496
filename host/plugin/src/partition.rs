//! The partition world: configures a plugin, calls it, and checks every answer.

use std::fmt;
use std::time::Duration;

use crate::engine::Plugin;
use crate::error::{Cause, PluginError, tidy};
use crate::limits;
use crate::runner::{Program, Runner};
use crate::sandbox::Sandbox;

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "partitioner",
        additional_derives: [PartialEq, Eq, Hash],
    });
}

pub use bindings::exports::shardcat::plugin::partition::{
    Date, Datetime, Description, Node, Place, Setup, Shard as DescribedShard, Span, Value, ZonePeriod,
};

const INTERFACE: &str = "shardcat:plugin/partition";
/// Small enough that an interpreted guest answers a batch within the short deadline.
const KEYS_PER_CALL: usize = 512;
const KEY_BYTES_PER_CALL: usize = 128 << 10;

type Places = Vec<Result<Place, String>>;

/// A configured partition function. Each thread that calls it gets an instance, which lives as long as this does.
pub struct Partitioner {
    runner: Runner<Configured>,
}

struct Configured {
    plugin: Plugin,
    setup: Setup,
    description: Description,
}

struct Instance {
    sandbox: Sandbox,
    guest: bindings::Partitioner,
    columns: usize,
    shards: usize,
}

impl Partitioner {
    /// Refuses a component that does not export the partition interface.
    pub fn check(plugin: &Plugin) -> Result<(), PluginError> {
        indices(plugin).map(drop).map_err(|cause| plugin.error(cause))
    }

    /// Runs the plugin's `configure` on this thread.
    pub fn new(plugin: &Plugin, setup: Setup) -> Result<Self, PluginError> {
        let (_, description) = Instance::start(plugin, &setup).map_err(|cause| plugin.error(cause))?;
        Ok(Self { runner: Runner::new(Configured { plugin: plugin.clone(), setup, description }) })
    }

    pub fn plugin(&self) -> &Plugin {
        &self.runner.program.plugin
    }

    pub fn setup(&self) -> &Setup {
        &self.runner.program.setup
    }

    pub fn description(&self) -> &Description {
        &self.runner.program.description
    }

    /// Places any number of keys, letting other tasks run between batches. Needs a tokio runtime.
    ///
    /// # Panics
    /// If `values` ends in the middle of a key.
    pub async fn locate(&self, values: &[Value], now: i64) -> Result<Places, PluginError> {
        let columns = self.setup().columns.len();
        assert!(values.len().is_multiple_of(columns), "each key has a value for every column");
        let (mut places, mut rest) = (Vec::new(), values);
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(batch_length(rest, columns));
            let answers = match self.runner.here(|instance, time| instance.locate(time, batch, now)) {
                Some(answers) => answers,
                None => {
                    let batch = batch.to_vec();
                    self.elsewhere(move |instance, time| instance.locate(time, &batch, now)).await?
                }
            };
            if batch.len() == values.len() {
                return Ok(answers);
            }
            places.extend(answers);
            tokio::task::yield_now().await;
        }
        Ok(places)
    }

    /// The shards that can hold a key within `spans`, sorted and distinct. None means all. Needs a tokio runtime.
    pub async fn cover(&self, spans: &[Span]) -> Result<Option<Vec<usize>>, PluginError> {
        if let Some(shards) = self.runner.here(|instance, time| instance.cover(time, spans)) {
            return Ok(shards);
        }
        let spans = spans.to_vec();
        self.elsewhere(move |instance, time| instance.cover(time, &spans)).await
    }

    async fn elsewhere<T: Send + 'static>(
        &self,
        call: impl Fn(&mut Instance, Duration) -> Result<T, Cause> + Send + Sync + 'static,
    ) -> Result<T, PluginError> {
        // Boxed, to keep the future small for the calls that never come here.
        Box::pin(self.runner.elsewhere(call)).await.map_err(|cause| self.plugin().error(cause))
    }
}

impl fmt::Debug for Partitioner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plugin().fmt(formatter)
    }
}

/// How many of the values go into the next call: whole keys, and at least one.
fn batch_length(values: &[Value], columns: usize) -> usize {
    let (mut length, mut bytes) = (0, 0);
    while length < values.len().min(KEYS_PER_CALL * columns) && bytes < KEY_BYTES_PER_CALL {
        bytes += values[length..length + columns].iter().map(Value::heap_bytes).sum::<usize>();
        length += columns;
    }
    length
}

fn indices(plugin: &Plugin) -> Result<bindings::PartitionerIndices, Cause> {
    bindings::PartitionerIndices::new(&plugin.compiled.linked)
        .map_err(|error| plugin.lacks(INTERFACE, "a partition function", &error))
}

impl Program for Configured {
    type Instance = Instance;

    fn start(&self) -> Result<Box<Instance>, Cause> {
        let (instance, description) = Instance::start(&self.plugin, &self.setup)?;
        if description != self.description {
            return Err(Cause::Answer("it described the same setup in two ways".into()));
        }
        Ok(Box::new(instance))
    }
}

impl Instance {
    fn start(plugin: &Plugin, setup: &Setup) -> Result<(Self, Description), Cause> {
        let indices = indices(plugin)?;
        let mut sandbox = Sandbox::new(plugin);
        let (guest, description) = sandbox.run(limits::START_TIME, |store| {
            let instance = plugin.compiled.linked.instantiate(&mut *store)?;
            let guest = indices.load(&mut *store, &instance).map_err(|error| Cause::mismatch(INTERFACE, &error))?;
            let description = guest.shardcat_plugin_partition().call_configure(store, setup)?;
            Ok((guest, description))
        })?;
        let description = description.map_err(|message| Cause::Configuration(tidy(&message)))?;
        let shards = count_shards(&description, setup).map_err(Cause::Answer)?;
        Ok((Self { sandbox, guest, columns: setup.columns.len(), shards }, description))
    }

    fn locate(&mut self, time_allowed: Duration, values: &[Value], now: i64) -> Result<Places, Cause> {
        let guest = self.guest.shardcat_plugin_partition();
        let mut places = self.sandbox.run(time_allowed, |store| guest.call_locate(store, values, now))?;
        if places.len() * self.columns != values.len() {
            return Err(Cause::Answer(format!("{} places for {} keys", places.len(), values.len() / self.columns)));
        }
        for place in &mut places {
            match place {
                Ok(place) => self.check_shard(place.shard)?,
                Err(message) => *message = tidy(message),
            }
        }
        Ok(places)
    }

    fn cover(&mut self, time_allowed: Duration, spans: &[Span]) -> Result<Option<Vec<usize>>, Cause> {
        let guest = self.guest.shardcat_plugin_partition();
        let Some(mut shards) = self.sandbox.run(time_allowed, |store| guest.call_cover(store, spans))? else {
            return Ok(None);
        };
        // Sorting is the host's time, which no deadline bounds.
        if shards.len() > limits::SHARDS {
            return Err(Cause::Answer(format!("a cover of {} shards, over {}", shards.len(), limits::SHARDS)));
        }
        shards.sort_unstable();
        shards.dedup();
        shards.last().map_or(Ok(()), |&highest| self.check_shard(highest))?;
        Ok(Some(shards.into_iter().map(|shard| shard as usize).collect()))
    }

    fn check_shard(&self, shard: u32) -> Result<(), Cause> {
        if (shard as usize) < self.shards {
            return Ok(());
        }
        Err(Cause::Answer(format!("shard {shard} is out of range, as the table has {} shards", self.shards)))
    }
}

fn count_shards(description: &Description, setup: &Setup) -> Result<usize, String> {
    let Some(shards) = &description.shards else { return Ok(setup.shard_count as usize) };
    if !(1..=limits::SHARDS).contains(&shards.len()) {
        return Err(format!("it describes {} shards, and a table has 1 to {}", shards.len(), limits::SHARDS));
    }
    match shards.iter().flat_map(|shard| &shard.copies).find(|&&node| node as usize >= setup.nodes.len()) {
        Some(node) => Err(format!("node {node} is out of range, as the table has {} nodes", setup.nodes.len())),
        None => Ok(shards.len()),
    }
}

impl Value {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Decimal(text) | Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

/// For messages, not for SQL: text is shown as it is, without quotes.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => formatter.write_str("NULL"),
            Self::Int(number) => write!(formatter, "{number}"),
            Self::Uint(number) => write!(formatter, "{number}"),
            Self::Decimal(text) | Self::Text(text) => formatter.write_str(text),
            Self::Bytes(bytes) => write!(formatter, "0x{}", hex::encode_upper(bytes)),
            Self::Date(Date { year, month, day }) => write!(formatter, "{year:04}-{month:02}-{day:02}"),
            &Self::Datetime(Datetime { year, month, day, hour, minute, second, microsecond }) => {
                write!(formatter, "{} {hour:02}:{minute:02}:{second:02}", Self::Date(Date { year, month, day }))?;
                if microsecond == 0 { Ok(()) } else { write!(formatter, ".{microsecond:06}") }
            }
        }
    }
}
