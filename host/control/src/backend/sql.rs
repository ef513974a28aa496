//! Writes names and values into SQL. Our connections speak utf8mb4 and keep backslash escapes on.

pub fn name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn table(database: &str, table: &str) -> String {
    format!("{}.{}", name(database), name(table))
}

pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0"))
}

pub fn bytes(bytes: &[u8]) -> String {
    format!("x'{}'", hex::encode(bytes))
}

pub fn join<S: AsRef<str>>(parts: impl IntoIterator<Item = S>, separator: &str) -> String {
    let parts: Vec<S> = parts.into_iter().collect();
    parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(separator)
}

pub fn list<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    join(parts, ", ")
}
