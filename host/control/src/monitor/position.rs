//! How far a server has come, by GTID.

use std::collections::BTreeMap;

/// The numbers of the transactions from each MySQL source or in each MariaDB domain.
#[derive(Clone, Debug, Default)]
pub struct Position(BTreeMap<String, Vec<(u64, u64)>>);

impl Position {
    /// From `uuid:1-5:7:tag:1,uuid:1`, or from `domain-server-number,...`.
    pub fn parse(text: &str) -> Self {
        let mut position = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let Some((server, intervals)) = part.split_once(':') else {
                let (domain, number) = (part.split('-').next(), part.rsplit('-').next().and_then(|it| it.parse().ok()));
                position.0.insert(domain.unwrap_or_default().to_owned(), vec![(1, number.unwrap_or(u64::MAX))]);
                continue;
            };
            let mut source = server.to_owned();
            for interval in intervals.split(':') {
                let (first, last) = interval.split_once('-').unwrap_or((interval, interval));
                match first.parse().ok().zip(last.parse().ok()) {
                    Some(interval) => position.0.entry(source.clone()).or_default().push(interval),
                    None => source = format!("{server}:{interval}"),
                }
            }
        }
        position
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.0.iter().all(|(source, intervals)| {
            let own = self.0.get(source).map_or(&[][..], Vec::as_slice);
            intervals.iter().all(|(first, last)| own.iter().any(|(from, to)| from <= first && last <= to))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Position;

    #[test]
    fn a_position_contains_another_only_with_all_its_transactions() {
        let contains = |one, other| Position::parse(one).contains(&Position::parse(other));
        assert!(
            contains("a-1:1-9:t:1-2,\nb-2:1", "a-1:1-5:7:t:2") && contains("0-2-10,1-1-3", "0-1-9") && contains("", "")
        );
        assert!(
            !contains("a-1:1-5:7-9", "a-1:1-9") && !contains("a-1:1-9", "a-1:t:1") && !contains("0-1-9", "0-1-9,1-1-1")
        );
    }
}
