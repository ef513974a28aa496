//! Limits the guessing of passwords.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;

pub const MAX_FAILURES: u32 = 10;
pub const PAUSE: Duration = Duration::from_secs(60);
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();
const NAME_BYTES: usize = 128;

/// Counts by address and user, so that one misconfigured application does not lock its neighbours out.
pub struct Throttle(LruCache<(IpAddr, String), (u32, Instant)>);

impl Default for Throttle {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED))
    }
}

impl Throttle {
    /// What `check` says, or None without asking it if there have been too many failures.
    pub fn attempt(&mut self, address: IpAddr, user: &str, now: Instant, check: impl FnOnce() -> bool) -> Option<bool> {
        let key = (network(address), user[..user.floor_char_boundary(NAME_BYTES)].to_owned());
        let recent = self.0.get(&key).filter(|(_, last)| now.duration_since(*last) < PAUSE);
        let failures = recent.map_or(0, |(failures, _)| *failures);
        let passed = (failures < MAX_FAILURES).then(check)?;
        match passed {
            true => self.0.pop(&key),
            false => self.0.put(key, (failures + 1, now)),
        };
        Some(passed)
    }
}

/// One machine usually has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_in_a_row_pause_that_user_at_that_address() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        let (here, there) = ([127, 0, 0, 1].into(), [127, 0, 0, 2].into());
        for _ in 0..MAX_FAILURES {
            assert_eq!(throttle.attempt(here, "app", start, || false), Some(false));
        }
        assert_eq!(throttle.attempt(here, "app", start + PAUSE / 2, || true), None);
        assert_eq!(throttle.attempt(here, "other", start, || true), Some(true));
        assert_eq!(throttle.attempt(there, "app", start, || true), Some(true));
        assert_eq!(throttle.attempt(here, "app", start + PAUSE, || true), Some(true));
    }
}
