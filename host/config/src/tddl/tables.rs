//! The rule beans as a schema.

use super::spring::{Bean, Beans};
use super::{expressions, numbered};
use crate::document::Draft;
use crate::problems::Report;
use crate::{Origin, java, names};

const ROOT: &[&str] = &["tableRules", "defaultDbIndex", "dbIndexMap", "dbType"];
const RULES: &[&str] =
    &["dbRules", "dbRuleArray", "tbRules", "tbRuleArray", "ruleParames", "dbRuleParames", "tbRuleParames"];
const NAMED: &[&str] = &["dbNamePattern", "tbNamePattern", "actualTopology", "broadcast", "allowFullTableScan"];
const HARMLESS: &[&str] = &[
    "allowReverseOutput",
    "needRowCopy",
    "uniqueKeys",
    "joinGroup",
    "lazyInit",
    "needIdInGroup",
    "completeDistinct",
    "virtualTbName",
    "dbType",
    "disableFullTableScan",
];

/// The nodes of a table, and the properties of the `expression` plugin.
#[derive(Default)]
pub struct Layout {
    pub nodes: Vec<String>,
    pub db_pattern: Option<String>,
    pub db_rules: Vec<String>,
    pub table_pattern: Option<String>,
    pub table_rules: Vec<String>,
    pub topology: Vec<String>,
}

pub fn schema(beans: &Beans, groups: &[String], origin: &Origin, report: &Report) -> Option<Draft> {
    let root = root(beans)?;
    let mut schema = Draft::new(root.map_or(origin, Bean::origin));
    let mut tables = schema.clone();
    let rules: Vec<(&str, Bean)> = match root.filter(|root| root.get("tableRules").is_some()) {
        Some(root) => {
            root.entries("tableRules").into_iter().filter_map(|(name, entry)| Some((name, entry.bean()?))).collect()
        }
        None => beans.of_class(".TableRule").filter_map(|bean| Some((bean.id()?, bean))).collect(),
    };
    let mut default_node = groups.first().map(String::as_str).filter(|_| groups.len() == 1);
    if let Some(root) = root {
        root.allow_only(ROOT, HARMLESS);
        java::require_mysql(root.text("dbType").unwrap_or("mysql"), root.origin(), report);
        default_node = root.text("defaultDbIndex").or(default_node);
        let has_rule = |table: &str| rules.iter().any(|(name, _)| name.eq_ignore_ascii_case(table));
        for (name, entry) in root.entries("dbIndexMap").into_iter().filter(|(name, _)| !has_rule(name)) {
            let mut table = Draft::new(entry.origin());
            table.set("node", entry.texts().concat());
            tables.define(name, table, report);
        }
    } else if rules.is_empty() && default_node.is_none() {
        return report.fail(origin, "there are several groups and no rules", "also give the Spring rule file");
    }
    for (name, bean) in rules {
        if let Some(table) = table(name, bean, groups, report) {
            tables.define(name, table, report);
        }
    }
    schema.set_some("default_node", default_node);
    schema.nest("tables", tables);
    Some(schema)
}

/// The bean that lists the tables, if there is one.
fn root<'a>(beans: &'a Beans) -> Option<Option<Bean<'a>>> {
    let for_writes =
        beans.of_class(".AppRule").filter_map(|app| app.get("readwriteRule").or(app.get("masterRule"))?.bean());
    let mut roots: Vec<_> = for_writes.chain(beans.of_class(".VirtualTableRoot")).collect();
    if roots.is_empty() {
        roots.extend(beans.of_class(".ShardRule"));
    }
    match roots[..] {
        [_, second, ..] => second.fail("there is more than one set of rules", "import only the one in use"),
        _ => Some(roots.pop()),
    }
}

fn table(name: &str, bean: Bean, groups: &[String], report: &Report) -> Option<Draft> {
    let is_numbered = numbered::PROPERTIES.iter().any(|property| bean.get(property).is_some());
    let own: &[&str] = if is_numbered { &[numbered::PROPERTIES, &["disableFullTableScan"]].concat() } else { NAMED };
    bean.allow_only(&[RULES, own].concat(), HARMLESS);
    let [db_rules, table_rules] = ["db", "tb"].map(|level| expressions::rules(bean, level, is_numbered));
    let rules = || db_rules.iter().chain(&table_rules);
    let key = expressions::columns(rules());
    if rules().any(|rule| rule.contains("hashCode")) {
        report.list("hashCode() depends on the Java type of the key, so check `types` for these tables", name);
    }
    let (layout, allow_full_scan) = if is_numbered {
        (numbered::layout(bean, name, db_rules, table_rules)?, bean.flag("disableFullTableScan") == Some(false))
    } else {
        (named_layout(bean, groups, db_rules, table_rules), bean.flag("allowFullTableScan") == Some(true))
    };

    let mut table = Draft::new(bean.origin());
    let is_broadcast = bean.flag("broadcast") == Some(true);
    let has_rules = !layout.db_rules.is_empty() || !layout.table_rules.is_empty();
    let is_renamed = layout.table_pattern.as_ref().is_some_and(|physical| !physical.eq_ignore_ascii_case(name));
    match (has_rules, is_broadcast, &layout.nodes[..]) {
        (true, true, _) => return bean.fail("a broadcast table cannot have rules", "remove one or the other"),
        (false, ..) if is_renamed => {
            return bean
                .fail("a table without rules cannot have another physical name", "give it the same name in both");
        }
        (false, true, _) => {
            report.list("Every node's copy of these broadcast tables is written, so stop replicating them", name);
            table.set("global", true);
            table.set_names("nodes", groups);
        }
        (_, _, []) => {
            return bean.fail("`dbNamePattern` matches no group", "correct it, or also give the records of its groups");
        }
        (false, false, [node]) => table.set("node", node.as_str()),
        (false, false, _) => return bean.fail("this table has neither rules nor one group", "add `dbNamePattern`"),
        (true, false, _) if key.is_empty() => {
            return bean.fail("these rules name no column", "write the key's column like #id,1,4#");
        }
        (true, false, nodes) => {
            table.set_names("nodes", nodes);
            table.set_one_or_list("key", &key);
            table.set("plugin", "expression");
            table.nest("properties", layout.properties(bean.origin()));
            table.set_some("allow_full_scan", (!allow_full_scan).then_some(false));
        }
    }
    Some(table)
}

fn named_layout(bean: Bean, groups: &[String], db_rules: Vec<String>, table_rules: Vec<String>) -> Layout {
    let [db_pattern, table_pattern] = ["dbNamePattern", "tbNamePattern"].map(|name| bean.text(name).map(str::to_owned));
    let actual = bean.entries("actualTopology");
    let nodes = match db_pattern.as_deref() {
        _ if !actual.is_empty() => actual.iter().map(|(group, _)| (*group).to_owned()).collect(),
        Some(literal) if db_rules.is_empty() => vec![literal.to_owned()],
        pattern => matching(pattern.unwrap_or_default(), groups),
    };
    let topology = actual.iter().map(|(group, tables)| {
        format!("{group}={}", tables.texts().into_iter().flat_map(names::split).collect::<Vec<_>>().join(","))
    });
    Layout { nodes, db_pattern, db_rules, table_pattern, table_rules, topology: topology.collect() }
}

/// The groups that a pattern can name. If some fit with a number, the rule is taken to give numbers.
fn matching(pattern: &str, groups: &[String]) -> Vec<String> {
    let (head, rest) = pattern.split_once('{').unwrap_or((pattern, ""));
    let tail = rest.split_once('}').map_or("", |(_, tail)| tail);
    let fitting = groups.iter().filter_map(|group| Some((group, group.strip_prefix(head)?.strip_suffix(tail)?)));
    let (numbered, others): (Vec<_>, Vec<_>) = fitting.partition(|(_, middle)| middle.parse::<u64>().is_ok());
    (if numbered.is_empty() { others } else { numbered }).into_iter().map(|(group, _)| group.clone()).collect()
}

impl Layout {
    fn properties(&self, origin: &Origin) -> Draft {
        let mut properties = Draft::new(origin);
        properties.set_some("db_pattern", self.db_pattern.clone());
        properties.set_one_or_list("db_rules", &self.db_rules);
        properties.set_some("table_pattern", self.table_pattern.clone());
        properties.set_one_or_list("table_rules", &self.table_rules);
        properties.set_one_or_list("topology", &self.topology);
        properties
    }
}
