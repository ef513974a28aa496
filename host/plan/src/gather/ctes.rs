//! MySQL opens a temporary table only once in a statement, and so not through two mentions of one CTE.

use shardcat_sql::Span;
use shardcat_wire::SqlError;

use crate::Template;
use crate::analysis::Analysis;
use crate::select::across_shards;
use crate::template::Piece;

/// Each level of CTEs that name the last one twice doubles the statement.
const MAX_PIECES: usize = 20_000;
/// For the copies of all definitions together.
const MAX_COPIED_BYTES: usize = 16 << 20;

/// If any CTE is named twice, gives every mention a definition of its own.
pub(super) fn expand(analysis: &mut Analysis<'_>) -> Result<(), SqlError> {
    let mut uses = analysis.surveyed().cte_uses.clone();
    let recursive: Vec<_> =
        uses.extract_if(.., |(cte, source)| cte.contains(source.name.span())).map(|(cte, _)| cte).collect();
    // A definition ends before any mention of it, so its own mentions of others are expanded by then.
    uses.sort_by_key(|(cte, _)| cte.end);
    if analysis.statement.dialect.mariadb || !uses.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Ok(());
    }
    if let Some(function) = &analysis.volatile {
        return Err(across_shards(&format!("{function} beside a CTE that is named twice,")));
    }
    let is_assignment = |token| analysis.statement.token(token) == b":=";
    if uses.iter().any(|(cte, _)| cte.tokens().any(is_assignment)) {
        return Err(across_shards("assigning a user variable beside a CTE that is named twice,"));
    }
    let mut copied_bytes = 0;
    for &(cte, source) in &uses {
        let name = || Piece::Source(Span::of(cte.start));
        let mut own = Template::of([if recursive.contains(&cte) { "(WITH RECURSIVE " } else { "(WITH " }.into()]);
        own.append(&analysis.edits.apply(cte)).push(" SELECT * FROM ").push(name()).push(") AS ");
        own.push(source.alias.map_or_else(name, |alias| Piece::Source(Span::of(alias))));
        copied_bytes += own.count_bytes(analysis.statement);
        if own.size() > MAX_PIECES || copied_bytes > MAX_COPIED_BYTES {
            return Err(across_shards("this many mentions of CTEs"));
        }
        analysis.edits.replace(Span::new(source.name.table, source.end), own);
    }
    // The first definitions are now unused, and need no stand-ins.
    for (cte, _) in uses {
        let unused = Template::of([Piece::Source(Span::of(cte.start)), " AS (SELECT 1)".into()]);
        analysis.edits.replace(cte, unused);
    }
    Ok(())
}
