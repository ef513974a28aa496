//! Folds text so that all spellings which a collation finds equal become the same bytes.
//!
//! The bytes decide where stored rows are, so they are frozen: they never follow a server or a library.

mod weights;

use weights::Frozen;

macro_rules! frozen {
    ($($table:ident = $name:literal;)*) => {
        $(static $table: Frozen = Frozen::new(include_bytes!(concat!("../../weights/", $name, ".gz")));)*
    };
}

frozen! {
    GENERAL = "utf8mb4_general_ci";
    UNICODE = "utf8mb4_unicode_ci";
    UNICODE_9 = "utf8mb4_0900_ai_ci";
    GBK = "gbk_chinese_ci";
    LATIN1 = "latin1_swedish_ci";
    ASCII = "ascii_general_ci";
}

static COLLATIONS: [Collation; 15] = [
    Collation::padded("utf8mb4_general_ci", Some(&GENERAL)),
    Collation::padded("utf8mb3_general_ci", Some(&GENERAL)),
    Collation::padded("utf8mb4_unicode_ci", Some(&UNICODE)),
    Collation::padded("utf8mb3_unicode_ci", Some(&UNICODE)),
    Collation::unpadded("utf8mb4_0900_ai_ci", Some(&UNICODE_9)),
    Collation::padded("gbk_chinese_ci", Some(&GBK)),
    Collation::padded("latin1_swedish_ci", Some(&LATIN1)),
    Collation::padded("ascii_general_ci", Some(&ASCII)),
    Collation::padded("utf8mb4_bin", None),
    Collation::padded("utf8mb3_bin", None),
    Collation::padded("gbk_bin", None),
    Collation::padded("latin1_bin", None),
    Collation::padded("ascii_bin", None),
    Collation::unpadded("utf8mb4_0900_bin", None),
    Collation::unpadded("utf8mb4_nopad_bin", None),
];

/// A live server is asked for the weight of every character below this, and of a spread of those above.
const SAMPLED_FULLY: u32 = 0x180;
const SAMPLE_STRIDE: usize = 61;
const LAST_SAMPLED: u32 = 0x1_ffff;

/// Two collations are equal if they fold alike, as `utf8mb3_general_ci` and `utf8mb4_general_ci` do.
#[derive(Debug)]
pub struct Collation {
    name: &'static str,
    /// None for a binary collation, whose text stands for itself, in UTF-8.
    weights: Option<&'static Frozen>,
    /// PAD SPACE: trailing spaces make no difference.
    pads: bool,
}

impl Collation {
    /// Of the frozen weights and of their files. Another version would place keys elsewhere.
    pub const VERSION: u8 = 1;

    const fn padded(name: &'static str, weights: Option<&'static Frozen>) -> Self {
        Self { name, weights, pads: true }
    }

    const fn unpadded(name: &'static str, weights: Option<&'static Frozen>) -> Self {
        Self { name, weights, pads: false }
    }

    /// In any letter case, and with `utf8` for `utf8mb3`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase().replace("utf8_", "utf8mb3_");
        COLLATIONS.iter().find(|collation| collation.name == name)
    }

    pub fn all() -> &'static [Self] {
        &COLLATIONS
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn charset(&self) -> &'static str {
        self.name.split('_').next().unwrap_or(self.name)
    }

    /// `text` is as the column stores it.
    pub fn fold(&self, text: &str) -> Vec<u8> {
        let Some(frozen) = self.weights else {
            return if self.pads { text.trim_end_matches(' ') } else { text }.into();
        };
        let mut folded = frozen.weigh(text);
        if self.pads {
            // Weights, not characters: a no-break space may weigh as a space, and a control character as nothing.
            let space = frozen.space();
            while folded.ends_with(space) {
                folded.truncate(folded.len() - space.len());
            }
        }
        folded
    }

    /// A query whose one value is 1 if the server pads, and weighs a sample of characters, as we do, and 0 if not.
    /// It reads no table, and fails on a server that lacks the collation.
    pub fn check_sql(&self) -> String {
        let literal = |text: &str| {
            format!("CONVERT(_utf8mb4 X'{}' USING {}) COLLATE {}", hex::encode(text), self.charset(), self.name)
        };
        let padding = format!("({} = {}) = {}", literal("a"), literal("a "), u8::from(self.pads));
        let Some(frozen) = self.weights else { return format!("SELECT {padding}") };
        let last = if self.charset() == "utf8mb4" { LAST_SAMPLED } else { 0xffff };
        let points = (0..SAMPLED_FULLY).chain((SAMPLED_FULLY..=last).step_by(SAMPLE_STRIDE));
        let sample: String = points.filter_map(char::from_u32).collect();
        let weights = hex::encode(frozen.weigh(&sample));
        format!("SELECT {padding} AND WEIGHT_STRING({}) <=> X'{weights}'", literal(&sample))
    }
}

impl PartialEq for Collation {
    fn eq(&self, other: &Self) -> bool {
        (self.weights.map(std::ptr::from_ref), self.pads) == (other.weights.map(std::ptr::from_ref), other.pads)
    }
}
