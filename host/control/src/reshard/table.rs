//! A table on the move: where its rows are, where they go, and the SQL that reads and writes them.

use std::sync::Arc;

use anyhow::{Context, Result};
use shardcat_catalog::{Column, ColumnType, Definition};
use shardcat_placement::{Layout, Rule};

use super::job::Job;
use super::links::Row;
use crate::TableId;
use crate::backend::{Place, sql};
use crate::rows::cells::{self, Cell};
use crate::rows::scan::Subject;

pub struct Table {
    pub id: TableId,
    /// Among the job's tables.
    pub position: usize,
    /// The next one.
    pub layout: Arc<Layout>,
    pub definition: Arc<Definition>,
    /// The copies of each shard. Clients write them all, so only a source's first is read.
    pub sources: Vec<Vec<Place>>,
    pub targets: Vec<Vec<Place>>,
    /// The job's tables: a log beside each source's first copy, and a shadow beside each copy of a target.
    pub logs: Vec<Place>,
    pub shadows: Vec<Vec<Place>>,
    /// The expressions that make up a [`Row`]. Fields point into it.
    selected: Vec<String>,
    pub stored: Vec<Field>,
    pub identity: Vec<Field>,
    /// The next layout's key: as a partition function takes it, or exact if rows follow their parent.
    pub key: Vec<Field>,
}

pub struct Field {
    pub column: Column,
    pub at: usize,
}

impl Table {
    pub fn new(position: usize, next: &Subject, sources: Vec<Vec<Place>>, targets: Vec<Vec<Place>>) -> Result<Self> {
        let Subject { id, layout, definition, .. } = next;
        let definition = definition.clone().with_context(|| format!("{id} does not exist"))?;
        let identity = cells::identity(&definition).with_context(|| {
            format!("{id} has no primary key, so changes to its rows cannot be followed. Add one first")
        })?;
        let mut selected = Vec::new();
        let mut fields = |columns: Vec<&Column>, select: fn(&Column) -> String| -> Vec<Field> {
            let field = |column: &Column| {
                let expression = select(column);
                let at = selected.iter().position(|known| *known == expression).unwrap_or(selected.len());
                selected.extend((at == selected.len()).then_some(expression));
                Field { column: column.clone(), at }
            };
            columns.into_iter().map(field).collect()
        };
        let identity = fields(identity, cells::exact);
        let key = fields(next.key()?, if let Rule::WithParent { .. } = layout.rule { cells::exact } else { as_key });
        let stored = fields(cells::stored_columns(&definition), cells::exact);
        let (id, layout, logs, shadows) = (id.clone(), layout.clone(), Vec::new(), Vec::new());
        Ok(Self { id, position, layout, definition, sources, targets, logs, shadows, selected, stored, identity, key })
    }

    /// Names the logs and shadows as this turn of the job does.
    pub fn join(&mut self, job: &Job) {
        let beside = |place: &Place, table: String| Place { table, ..place.clone() };
        let log = |(shard, copies): (usize, &Vec<Place>)| beside(&copies[0], job.name("log", self.position, shard));
        let shadows = |(shard, copies): (usize, &Vec<Place>)| {
            let name = format!("{}{}", job.shadow_stem(self.position, shard), job.turn);
            copies.iter().map(|place| beside(place, name.clone())).collect()
        };
        self.logs = self.sources.iter().enumerate().map(log).collect();
        self.shadows = self.targets.iter().enumerate().map(shadows).collect();
    }

    pub fn first_sources(&self) -> impl Iterator<Item = &Place> {
        self.sources.iter().map(|copies| &copies[0])
    }

    pub fn select(&self) -> String {
        sql::list(&self.selected)
    }

    /// Only so much of a [`Row`] as identifies and places it.
    pub fn select_keys(&self) -> String {
        let last = self.identity.iter().chain(&self.key).map(|field| field.at).max().unwrap_or(0);
        sql::list(&self.selected[..=last])
    }

    /// A [`Row`] starts with these.
    pub fn select_identity(&self) -> String {
        sql::list(&self.selected[..self.identity.len()])
    }

    pub fn identity_of<'a>(&self, row: &'a Row) -> &'a [Cell] {
        &row[..self.identity.len()]
    }

    pub fn order(&self) -> String {
        sql::list(self.identity.iter().map(|field| sql::name(&field.column.name)))
    }

    /// A condition for the rows that come later in [`Self::order`].
    pub fn after(&self, identity: &[Cell]) -> String {
        let columns: Vec<_> = self.identity.iter().map(|field| &field.column).collect();
        let later = |(at, column): (usize, &&Column)| {
            let term = format!("{} > {}", sql::name(&column.name), cells::literal(column, &identity[at]));
            if at == 0 { term } else { format!("{} AND {term}", cells::equals(&columns[..at], identity)) }
        };
        sql::join(columns.iter().enumerate().map(later), " OR ")
    }

    pub fn among(&self, identities: &[Row]) -> String {
        match &self.identity.iter().map(|field| &field.column).collect::<Vec<_>>()[..] {
            [only] => {
                let values = sql::list(identities.iter().map(|identity| cells::literal(only, &identity[0])));
                format!("{} IN ({values})", sql::name(&only.name))
            }
            columns => sql::join(identities.iter().map(|identity| cells::equals(columns, identity)), " OR "),
        }
    }

    pub fn stored_field(&self, name: &str) -> Option<&Field> {
        let column = self.definition.column(name)?;
        self.stored.iter().find(|field| field.column.name == column.name)
    }

    /// The column that holds a row's slot in the next layout.
    pub fn slot(&self) -> Option<&Field> {
        self.stored_field(self.layout.slot_column()?)
    }

    pub fn insert(&self, place: &Place, rows: &[&Row]) -> Vec<u8> {
        let names = sql::list(self.stored.iter().map(|field| sql::name(&field.column.name)));
        let mut insert = format!("INSERT INTO {} ({names}) VALUES ", place.sql()).into_bytes();
        for row in rows {
            insert.push(b'(');
            for Field { column, at } in &self.stored {
                push_value(&mut insert, column, &row[*at]);
                insert.push(b',');
            }
            insert.pop();
            insert.extend_from_slice(b"),");
        }
        insert.pop();
        insert
    }
}

/// Our sessions are in UTC, and a partition function takes a TIMESTAMP in the server's zone.
fn as_key(column: &Column) -> String {
    let name = sql::name(&column.name);
    match column.kind {
        ColumnType::Timestamp { .. } => format!("IFNULL(CONVERT_TZ({name}, '+00:00', @@global.time_zone), {name})"),
        _ => name,
    }
}

/// As [`cells::literal`], but shorter for the common types: parsing is much of what a copy costs the server.
fn push_value(sql: &mut Vec<u8>, column: &Column, cell: &Cell) {
    match (&column.kind, cell) {
        (ColumnType::Integer { .. }, Some(digits)) if digits.iter().all(u8::is_ascii_digit) => sql.extend(digits),
        (ColumnType::Text { .. } | ColumnType::Binary { .. }, Some(bytes)) => {
            sql.extend_from_slice(b"_binary'");
            let mut from = 0;
            for at in memchr::memchr3_iter(b'\'', b'\\', 0, bytes) {
                sql.extend_from_slice(&bytes[from..at]);
                sql.extend([b'\\', if bytes[at] == 0 { b'0' } else { bytes[at] }]);
                from = at + 1;
            }
            sql.extend_from_slice(&bytes[from..]);
            sql.push(b'\'');
        }
        _ => sql.extend(cells::literal(column, cell).bytes()),
    }
}
