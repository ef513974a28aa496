//! A stored value as a partition function takes it.

use shardcat_placement::{Date, Datetime, Value};

use crate::ColumnType;

impl ColumnType {
    pub fn is_string(&self) -> bool {
        matches!(self, Self::Text { .. } | Self::Binary { .. })
    }

    /// Reads a cell as the server prints it: text in UTF-8, and a TIMESTAMP in the server's default time zone.
    pub fn value(&self, cell: Option<&[u8]>) -> Option<Value> {
        let Some(bytes) = cell else { return Some(Value::Null) };
        let text = String::from_utf8_lossy(bytes);
        match self {
            Self::Integer { .. } | Self::Year => {
                text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Uint)).ok()
            }
            Self::Decimal { .. } => Some(Value::Decimal(without_zerofill(&text).to_owned())),
            Self::Binary { .. } | Self::Bit => Some(Value::Bytes(bytes.to_vec())),
            Self::Date => moment(&text).map(|Datetime { year, month, day, .. }| Value::Date(Date { year, month, day })),
            Self::DateTime { .. } | Self::Timestamp { .. } => moment(&text).map(Value::Datetime),
            _ => Some(Value::Text(text.into_owned())),
        }
    }
}

fn without_zerofill(decimal: &str) -> &str {
    let zeros = decimal.as_bytes().windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count();
    &decimal[zeros..]
}

/// Zero and invalid dates are stored values too, so no calendar library can read these.
fn moment(text: &str) -> Option<Datetime> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = whole.split(['-', ' ', ':']);
    let year = parts.next()?.parse().ok()?;
    let mut next = || parts.next().map_or(Some(0), |part| part.parse().ok());
    let (month, day, hour, minute, second) = (next()?, next()?, next()?, next()?, next()?);
    Some(Datetime { year, month, day, hour, minute, second, microsecond: format!("{fraction:0<6}").parse().ok()? })
}
