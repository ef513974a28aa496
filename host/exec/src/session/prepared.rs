//! Prepared statements. An execution is the text statement with literals for its parameters, so it has the same plans
//! and shares the same connections, and no server keeps a statement.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;
use shardcat_plan::syntax_error;
use shardcat_sql::{Form, Hint, Kind, Statement};
use shardcat_wire::{ColumnDefinition, Description, Outcome, ResultColumn, SqlError, Value, code};

use super::{coercion, is_blank, parameters};
use crate::{Session, Sink};

const CACHED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const MAX_CACHED_BYTES: usize = 32 << 10;

pub struct Prepared {
    form: Form,
    /// A statement keeps the default schema that it was prepared in.
    schema: Option<Rc<str>>,
    pub description: Description,
    /// Empty on MariaDB. As on MySQL itself, they outlive an ALTER TABLE.
    parameter_types: Vec<ResultColumn>,
    pub rows: Rows,
}

/// What is known of a statement's result before it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    /// It is a query that changes nothing, so it can be run again if its columns turn out otherwise than described.
    Repeatable,
    /// It may have rows of any type, and must run only once.
    Unpredictable,
    /// It has none, or only those of SHOW and the like.
    Plain,
}

/// One thread's recently prepared statements. Many drivers prepare anew for each execution.
pub struct PreparedCache(RefCell<LruCache<CacheKey, Rc<Prepared>>>);

type CacheKey = (u64, Vec<u8>);

impl Default for PreparedCache {
    fn default() -> Self {
        Self(RefCell::new(LruCache::new(CACHED)))
    }
}

impl Prepared {
    pub fn parameters(&self) -> usize {
        self.form.parameters()
    }

    /// The bytes that it keeps.
    pub fn size(&self) -> usize {
        let Description { parameters, columns } = &self.description;
        self.form.size() + parameters.iter().chain(columns).map(Vec::len).sum::<usize>()
    }
}

impl Session {
    pub async fn prepare(&mut self, text: &[u8], cache: &PreparedCache) -> Result<Rc<Prepared>, SqlError> {
        let setting = |name| self.variables.settings.get(name).unwrap_or_default();
        let (user, schema) = (&self.facts.identity.user, self.facts.schema.as_deref().unwrap_or_default());
        let context =
            [user, schema, &self.variables.plan_key, setting("character_set_results"), setting("sql_mode"), ""];
        let mut key = (self.worker.catalog().generation, context.map(str::as_bytes).join(&0xFF));
        key.1.extend_from_slice(text);
        let is_shared = self.facts.temporaries.is_empty();
        if let Some(prepared) = cache.0.borrow_mut().get(&key).filter(|_| is_shared) {
            return Ok(prepared.clone());
        }
        let prepared = Rc::new(Box::pin(self.prepare_anew(text)).await?);
        // The type of a user variable is the session's own.
        if is_shared && prepared.size() <= MAX_CACHED_BYTES && !text.contains(&b'@') {
            cache.0.borrow_mut().put(key, prepared.clone());
        }
        Ok(prepared)
    }

    async fn prepare_anew(&mut self, text: &[u8]) -> Result<Prepared, SqlError> {
        let (statement, rest) = Statement::lex(text, &self.variables.dialect).map_err(syntax_error)?;
        if !is_blank(rest, &self.variables) {
            return Err(SqlError::own(code::SYNTAX, "only one statement can be prepared at a time"));
        }
        if text.trim_ascii().is_empty() {
            return Err(SqlError::new(code::EMPTY_QUERY, "Query was empty"));
        }
        let form = Form::new(text, &statement).map_err(syntax_error)?;
        if form.parameters() > u16::MAX.into() {
            return Err(SqlError::new(code::TOO_MANY_PARAMETERS, "Prepared statement contains too many placeholders"));
        }
        let is_catlets = matches!(statement.hint, Some(Hint::Catlet(_)));
        let (description, is_repeatable) =
            if is_catlets { Default::default() } else { self.describe_unrun(&statement).await? };
        let description = description.filter(|description| description.parameters.len() == form.parameters());
        let description = description.unwrap_or_else(|| {
            let mut parameter = Vec::new();
            ColumnDefinition::computed(b"?", ResultColumn::PARAMETER).write(&mut parameter);
            Description { parameters: vec![parameter; form.parameters()], columns: Vec::new() }
        });
        let may_have_rows = is_catlets
            || statement.kind(0) == Kind::Open
            || ["SELECT", "WITH", "VALUES", "TABLE", "CALL"].iter().any(|word| statement.is(0, word))
            || statement.all().tokens().any(|token| statement.is(token, "RETURNING"));
        let rows = match (is_repeatable, may_have_rows) {
            (true, _) => Rows::Repeatable,
            (false, true) => Rows::Unpredictable,
            (false, false) => Rows::Plain,
        };
        let parse_type =
            |payload: &Vec<u8>| ColumnDefinition::parse(payload).map_or(ResultColumn::PARAMETER, |it| it.format);
        let typed_parameters = if statement.dialect.mariadb { &[][..] } else { &description.parameters };
        let parameter_types = typed_parameters.iter().map(parse_type).collect();
        Ok(Prepared { form, schema: self.facts.schema.clone(), description, parameter_types, rows })
    }

    /// The text to run for these values, of which there is one for each parameter.
    pub fn bind(&self, prepared: &Prepared, values: &[Value<'_>]) -> Result<Vec<u8>, SqlError> {
        let dialect = &self.variables.dialect;
        if !prepared.form.reads_alike_in(dialect) {
            let message = "the character set or sql_mode has changed what this statement means; prepare it again";
            return Err(SqlError::own(code::PREPARE_AGAIN, message));
        }
        prepared.form.fill(|index, role, sql| match prepared.parameter_types.get(index) {
            Some(&expected) if coercion::write_coerced(values[index], expected, role, dialect, sql) => Ok(()),
            _ => parameters::write(values[index], role, dialect, sql),
        })
    }

    /// Runs what [`bind`](Self::bind) gave.
    pub async fn run_bound(
        &mut self,
        prepared: &Prepared,
        mut sql: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let current = (self.facts.schema != prepared.schema)
            .then(|| std::mem::replace(&mut self.facts.schema, prepared.schema.clone()));
        let result = self.query(&mut sql, false, sink).await;
        if let Some(current) = current {
            self.facts.schema = current;
        }
        result
    }
}
