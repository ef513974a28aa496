//! A plugin's properties, read by name and type.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use crate::Result;

/// Remembers which names were asked for, so that all others can be refused as typos.
#[derive(Debug, Default)]
pub struct Properties {
    given: Vec<(String, String)>,
    asked: RefCell<Vec<&'static str>>,
}

impl Properties {
    pub fn new(given: Vec<(String, String)>) -> Self {
        Self { given, asked: RefCell::default() }
    }

    /// Sets a property, replacing any of that name.
    pub fn insert(&mut self, name: &str, text: &str) {
        self.given.retain(|(given, _)| given != name);
        self.given.push((name.into(), text.into()));
    }

    /// Every name and text. This does not count as asking for them.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.given.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    /// The property exactly as it was written.
    pub fn text(&self, name: &'static str) -> Option<&str> {
        let mut asked = self.asked.borrow_mut();
        if !asked.contains(&name) {
            asked.push(name);
        }
        self.given.iter().find(|(given, _)| given == name).map(|(_, text)| text.as_str())
    }

    pub fn optional<T: Property>(&self, name: &'static str) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        T::parse(text.trim()).map(Some).ok_or_else(|| wrong(name, text, &T::expected()))
    }

    pub fn required<T: Property>(&self, name: &'static str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| missing(name, &T::expected()))
    }

    /// A whole number within `allowed`. Without a `default` it is required.
    pub fn number(&self, name: &'static str, allowed: RangeInclusive<u32>, default: Option<u32>) -> Result<u32> {
        let expected = format!("a whole number from {} to {}", allowed.start(), allowed.end());
        let Some(text) = self.text(name) else { return default.ok_or_else(|| missing(name, &expected)) };
        u32::parse(text.trim()).filter(|number| allowed.contains(number)).ok_or_else(|| wrong(name, text, &expected))
    }

    /// The meaning of one of the words in `choices`, in any letter case.
    pub fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())) {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => {
                let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
                Err(wrong(name, text, &format!("one of {}", words.join(", "))))
            }
        }
    }

    /// Fails if a property was given that nobody asked for.
    pub fn refuse_unknown(&self) -> Result<()> {
        let Some(name) = self.unknown() else { return Ok(()) };
        let asked = self.asked.borrow();
        let known = if asked.is_empty() { "none".into() } else { asked.join(", ") };
        Err(format!("unknown property `{name}`: this plugin takes {known}"))
    }

    pub(crate) fn unknown(&self) -> Option<&str> {
        let asked = self.asked.borrow();
        self.given.iter().map(|(name, _)| name.as_str()).find(|name| !asked.contains(name))
    }
}

fn wrong(name: &str, text: &str, expected: &str) -> String {
    format!("property `{name}` is `{text}`, but must be {expected}")
}

fn missing(name: &str, expected: &str) -> String {
    format!("property `{name}` is missing: set it to {expected}")
}

/// A type that a property can have.
pub trait Property: Sized {
    /// Reads text that has no white space around it.
    fn parse(text: &str) -> Option<Self>;

    /// Completes the sentence "it must be ...".
    fn expected() -> String;
}

macro_rules! property_from_str {
    ($($type:ty: $expected:expr),* $(,)?) => {$(
        impl Property for $type {
            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn expected() -> String {
                $expected.into()
            }
        }
    )*};
}

property_from_str! {
    String: "text",
    bool: "true or false",
    i32: "a whole number that fits 32 bits",
    i64: "a whole number that fits 64 bits",
    u32: "a whole number from 0 to 4294967295",
    u64: "a whole number, 0 or more",
}

/// Items are separated by commas or by newlines, which is how a TOML array arrives.
impl<T: Property> Property for Vec<T> {
    fn parse(text: &str) -> Option<Self> {
        text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }

    fn expected() -> String {
        format!("a list where each item is {}", T::expected())
    }
}
