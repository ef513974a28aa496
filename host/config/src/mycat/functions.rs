//! Which default plugin stands for each of Mycat's partition classes, and what it calls their properties.

pub struct Class {
    pub name: &'static str,
    pub plugin: &'static str,
    /// Mycat's name, then ours. `map` is a file.
    pub properties: &'static [(&'static str, &'static str)],
}

const MAP: (&str, &str) = ("mapFile", "map");
const DEFAULT: (&str, &str) = ("defaultNode", "default_shard");
const COUNT: (&str, &str) = ("count", "count");
const COUNTS: (&str, &str) = ("partitionCount", "counts");
const LENGTHS: (&str, &str) = ("partitionLength", "lengths");
const MODULUS: (&str, &str) = ("patternValue", "modulus");
const FORMAT: (&str, &str) = ("dateFormat", "format");
const BEGIN: (&str, &str) = ("sBeginDate", "begin");
const END: (&str, &str) = ("sEndDate", "end");
const DAYS: (&str, &str) = ("sPartionDay", "days");

const fn class(name: &'static str, plugin: &'static str, properties: &'static [(&str, &str)]) -> Class {
    Class { name, plugin, properties }
}

pub const CLASSES: &[Class] = &[
    class("PartitionByMod", "mod", &[COUNT]),
    class("AutoPartitionByLong", "range", &[MAP, DEFAULT]),
    class("PartitionByRangeMod", "range-mod", &[MAP, DEFAULT]),
    class("PartitionByFileMap", "enum", &[MAP, ("type", "key_type"), DEFAULT]),
    class("PartitionByLong", "fixed-long", &[COUNTS, LENGTHS]),
    class("PartitionByString", "fixed-string", &[COUNTS, LENGTHS, ("hashLength", "slice"), ("hashSlice", "slice")]),
    class("PartitionByPattern", "pattern", &[MAP, MODULUS, DEFAULT]),
    class("PartitionByPrefixPattern", "prefix-pattern", &[MAP, MODULUS, ("prefixLength", "prefix_length")]),
    class(
        "PartitionDirectBySubString",
        "substring",
        &[
            ("startIndex", "start"),
            ("size", "length"),
            ("partitionCount", "count"),
            ("defaultPartition", "default_shard"),
        ],
    ),
    class(
        "PartitionByMurmurHash",
        "murmur",
        &[COUNT, ("seed", "seed"), ("virtualBucketTimes", "virtual_nodes"), ("weightMapFile", "map")],
    ),
    class("PartitionByHashMod", "hash-mod", &[COUNT]),
    class("PartitionByJumpConsistentHash", "jump", &[("totalBuckets", "count")]),
    class("PartitionByCRC32PreSlot", "crc32-slots", &[]),
    class("PartitionByDate", "date", &[FORMAT, BEGIN, END, DAYS, ("sNaturalDay", "day_of_month")]),
    class("PartitionByMonth", "month", &[FORMAT, BEGIN, END]),
    class("PartitionByMonthAndHistory", "month-history", &[FORMAT, BEGIN, END]),
    class("PartitionByRangeDateHash", "range-date-hash", &[FORMAT, BEGIN, DAYS, ("groupPartionSize", "group_size")]),
    class("PartitionByHotDate", "hot-date", &[FORMAT, ("sLastDay", "hot_days"), DAYS]),
    class("LatestMonthPartion", "latest-month", &[("splitOneDay", "shards_per_day")]),
];

pub const PACKAGES: &[&str] = &["io.mycat.route.function.", "org.opencloudb.route.function."];

impl Class {
    pub fn reads_dates(&self) -> bool {
        self.properties.contains(&FORMAT)
    }
}
