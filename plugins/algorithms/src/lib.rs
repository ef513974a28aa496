//! The source of the default partition plugins. The proxy never links this crate: it runs the built components.

mod calendar;
mod cover;
pub mod expression;
mod java;
mod lists;
pub mod mycat;
pub mod ring;
mod shard_set;
pub mod slots;
mod text;

/// Calls a macro with the name and type of every algorithm.
#[macro_export]
macro_rules! with_algorithms {
    ($callback:ident) => {
        $callback! {
            "slots" => $crate::slots::Slots,
            "mod" => $crate::mycat::Plugin<$crate::mycat::Mod>,
            "range" => $crate::mycat::Plugin<$crate::mycat::Range>,
            "range-mod" => $crate::mycat::Plugin<$crate::mycat::RangeMod>,
            "enum" => $crate::mycat::Plugin<$crate::mycat::Enum>,
            "fixed-long" => $crate::mycat::Plugin<$crate::mycat::FixedLong>,
            "fixed-string" => $crate::mycat::Plugin<$crate::mycat::FixedString>,
            "pattern" => $crate::mycat::Plugin<$crate::mycat::Pattern>,
            "prefix-pattern" => $crate::mycat::Plugin<$crate::mycat::PrefixPattern>,
            "substring" => $crate::mycat::Plugin<$crate::mycat::Substring>,
            "murmur" => $crate::mycat::Plugin<$crate::mycat::Murmur>,
            "hash-mod" => $crate::mycat::Plugin<$crate::mycat::HashMod>,
            "jump" => $crate::mycat::Plugin<$crate::mycat::Jump>,
            "crc32-slots" => $crate::mycat::Plugin<$crate::mycat::Crc32Slots>,
            "date" => $crate::mycat::Plugin<$crate::mycat::Periods>,
            "month" => $crate::mycat::Plugin<$crate::mycat::Month>,
            "month-history" => $crate::mycat::Plugin<$crate::mycat::MonthHistory>,
            "range-date-hash" => $crate::mycat::Plugin<$crate::mycat::RangeDateHash>,
            "hot-date" => $crate::mycat::Plugin<$crate::mycat::HotDate>,
            "latest-month" => $crate::mycat::Plugin<$crate::mycat::LatestMonth>,
            "expression" => $crate::expression::Expression,
            "ring" => $crate::ring::Ring,
        }
    };
}
