//! Splits a SELECT into a query for each table, or finds that no such split gives one server's answer.

use shardcat_sdk::catlet::{Condition, Item, OrderKey, Select, Table, TableColumn, quote_name};

use super::keys::Matching;

pub struct Plan<'a> {
    pub driver: Side<'a>,
    pub lookup: Side<'a>,
    pub matching: Matching,
    /// In a LEFT JOIN's ON clause, the terms about the driver: a row that fails them joins nothing.
    gates: Vec<&'a str>,
    /// Whether each of the statement's items is the driver's, and whether it is a star.
    pub items: Vec<(bool, bool)>,
    /// A driver's row that joins nothing is padded with NULL.
    pub outer: bool,
    /// The reply must keep the order of the driver's rows.
    pub ordered: bool,
    pub offset: u64,
    pub limit: Option<u64>,
}

pub struct Side<'a> {
    table: &'a Table,
    /// With its qualifier.
    pub key: String,
    items: Vec<&'a Item>,
    filters: Vec<&'a str>,
    order: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(select: &'a Select) -> Option<Self> {
        let [_, second] = &select.tables[..] else { return None };
        // Servers differ in whether FOUND_ROWS() counts the rows that `LIMIT n, 0` skips.
        if select.limit == Some(0) && select.offset > 0 {
            return None;
        }
        let outer = second.optional;
        let terms = || second.on.iter().chain(select.filter.iter().filter(|_| !outer));
        let [link] = terms().filter(|term| term.test.tables.len() == 2).collect::<Vec<_>>()[..] else { return None };
        let (one, other) = link.equates.as_ref()?;
        let keys = if one.table == 0 { [one, other] } else { [other, one] };
        let order: Vec<_> = select.order_by.iter().filter(|key| !key.value.tables.is_empty()).collect();
        let driver = if outer { 0 } else { choose_driver(select, &order, terms(), keys) };
        let (own, theirs) = ([driver as u32], [1 - driver as u32]);
        let is_drivers = |tables: &[u32]| tables.is_empty() || tables == own;

        let side = |table: usize| Side::new(&select.tables[table], keys[table]);
        let mut plan = Self {
            driver: side(driver),
            lookup: side(1 - driver),
            matching: Matching::of(keys[driver], keys[1 - driver])?,
            gates: Vec::new(),
            items: Vec::new(),
            outer,
            ordered: !order.is_empty(),
            offset: select.offset,
            limit: select.limit,
        };
        for Condition { test, .. } in terms() {
            match &test.tables[..] {
                tables if tables == theirs => plan.lookup.filters.push(&test.sql),
                tables if is_drivers(tables) && outer => plan.gates.push(&test.sql),
                tables if is_drivers(tables) => plan.driver.filters.push(&test.sql),
                _ => {}
            }
        }
        // What these say of a padded row, only a server could tell.
        for Condition { test, .. } in select.filter.iter().filter(|_| outer) {
            plan.driver.filters.push(is_drivers(&test.tables).then_some(&test.sql)?);
        }
        for item in &select.items {
            let pads_with_null = item.star || item.value.column.is_some();
            match &item.value.tables[..] {
                tables if is_drivers(tables) => plan.driver.items.push(item),
                tables if tables == theirs && (!outer || pads_with_null) => plan.lookup.items.push(item),
                _ => return None,
            }
            plan.items.push((is_drivers(&item.value.tables), item.star));
        }
        let (first, rest) = order.split_at(order.iter().take_while(|key| key.value.tables == own).count());
        // Once the keys so far tell the driver's rows apart, later ones only order the matches of one row.
        if !rest.is_empty()
            && (!plan.driver.is_identified_by(first) || rest.iter().any(|key| key.value.tables.len() > 1))
        {
            return None;
        }
        plan.driver.sort_by(first.iter().copied());
        plan.lookup.sort_by(rest.iter().copied().filter(|key| key.value.tables == theirs));
        // Sorted integers make batches that are short ranges, and no key is looked up twice.
        if !plan.ordered && plan.limit.is_none() && plan.matching == Matching::Integers {
            plan.driver.order.push(plan.driver.key.clone());
        }
        Some(plan)
    }

    /// The driver's items, then its key.
    pub fn driver_sql(&self, most_rows: Option<u64>) -> String {
        let mut key = self.matching.transport(&self.driver.key);
        if !self.gates.is_empty() {
            key = format!("CASE WHEN ({}) THEN {key} END", self.gates.join(") AND ("));
        }
        let sql = self.driver.sql(&key, "", None);
        most_rows.map_or(sql.clone(), |count| format!("{sql} LIMIT {count}"))
    }
}

/// The table that ORDER BY starts with, or else the only filtered one, or else the one that is slow to look up.
fn choose_driver<'a>(
    select: &Select,
    order: &[&OrderKey],
    terms: impl Iterator<Item = &'a Condition>,
    keys: [&TableColumn; 2],
) -> usize {
    if let Some(key) = order.first() {
        return key.value.tables[0] as usize;
    }
    let mut filtered = [false; 2];
    for term in terms {
        if let [table] = term.test.tables[..] {
            filtered[table as usize] = true;
        }
    }
    let is_indexed = |table: usize| select.tables[table].primary_key.first() == Some(&keys[table].name);
    if filtered[0] == filtered[1] { usize::from(is_indexed(0) && !is_indexed(1)) } else { usize::from(filtered[1]) }
}

impl<'a> Side<'a> {
    fn new(table: &'a Table, key: &TableColumn) -> Self {
        Self { table, key: qualified(table, key), items: Vec::new(), filters: Vec::new(), order: Vec::new() }
    }

    fn is_identified_by(&self, keys: &[&OrderKey]) -> bool {
        let is_key = |name| keys.iter().any(|key| key.value.column.as_ref().is_some_and(|column| column.name == name));
        !self.table.primary_key.is_empty() && self.table.primary_key.iter().map(String::as_str).all(is_key)
    }

    fn sort_by(&mut self, keys: impl Iterator<Item = &'a OrderKey>) {
        for OrderKey { value, descending } in keys {
            // Without its qualifier, a column could be taken for an alias.
            let sql = value.column.as_ref().map_or_else(|| value.sql.clone(), |column| qualified(self.table, column));
            self.order.push(if *descending { sql + " DESC" } else { sql });
        }
    }

    /// How many columns a star is, given how many the items are in all.
    pub fn star_width(&self, width: usize) -> usize {
        let stars = self.items.iter().filter(|item| item.star).count();
        (width + stars - self.items.len()).checked_div(stars).unwrap_or(0)
    }

    /// Selects the items and `last`. `source` goes before the table, and `condition` before the filters.
    pub fn sql(&self, last: &str, source: &str, condition: Option<&str>) -> String {
        let mut sql = String::from("SELECT ");
        for item in &self.items {
            sql.extend([&item.sql, ", "]);
        }
        sql.extend([last, " AS share_join_key FROM ", source, &self.table.sql]);
        for (position, filter) in condition.iter().chain(&self.filters).enumerate() {
            sql.extend([if position == 0 { " WHERE (" } else { " AND (" }, filter, ")"]);
        }
        for (position, key) in self.order.iter().enumerate() {
            sql.extend([if position == 0 { " ORDER BY " } else { ", " }, key]);
        }
        sql
    }
}

fn qualified(table: &Table, column: &TableColumn) -> String {
    format!("{}.{}", quote_name(&table.qualifier), quote_name(&column.name))
}
