//! Properties that say something about each key column, or about each node.

use shardcat_sdk::Result;
use shardcat_sdk::partition::Setup;

/// The property `types`: one of `choices` for each key column. The first choice is the default.
pub fn column_types<T: Copy>(setup: &Setup, choices: &[(&str, T)]) -> Result<Vec<T>> {
    let Some(names) = setup.properties.optional::<Vec<String>>("types")? else {
        return Ok(vec![choices[0].1; setup.columns.len()]);
    };
    let meaning = |name: &String| choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(name)).map(|it| it.1);
    let types: Option<Vec<T>> = names.iter().map(meaning).collect();
    types.filter(|types| types.len() == setup.columns.len()).ok_or_else(|| {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        format!("property `types` must list one of {} for each of: {}", words.join(", "), setup.columns.join(", "))
    })
}

/// Lines `node=item,item` of a property or file, as pairs of a node's position and an item.
pub fn node_items<'a>(setup: &'a Setup, name: &'static str) -> Result<Option<Vec<(u32, &'a str)>>> {
    let Some(text) = setup.file(name)? else { return Ok(None) };
    let mut pairs = Vec::new();
    for line in crate::text::lines(text) {
        let (node, items) =
            line.sides().ok_or_else(|| format!("line {} of `{name}` must be like `node=first,second`", line.number))?;
        let position = setup.nodes.iter().position(|known| known.name == node).ok_or_else(|| {
            format!("line {} of `{name}` names `{node}`, which is not one of the table's nodes", line.number)
        })?;
        let items = items.split(',').map(str::trim).filter(|item| !item.is_empty());
        pairs.extend(items.map(|item| (position as u32, item)));
    }
    Ok(Some(pairs))
}
