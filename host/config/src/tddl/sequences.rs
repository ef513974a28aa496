//! `GroupSequence` beans.

use super::spring::{Bean, Beans};
use crate::document::Draft;
use crate::{Origin, java};

const TEXTS: [(&str, &str); 4] = [
    ("tableName", "table"),
    ("nameColumnName", "name_column"),
    ("valueColumnName", "value_column"),
    ("gmtModifiedColumnName", "modified_column"),
];

pub fn sequences(beans: &Beans, origin: &Origin) -> Draft {
    let mut sequences = Draft::new(origin);
    for bean in beans.of_class("GroupSequence") {
        match bean.text("name").zip(bean.get("sequenceDao").and_then(|dao| dao.bean())) {
            Some((name, dao)) => sequences.define(name, group(dao, beans), beans.report),
            None => drop(bean.fail::<()>("this sequence lacks its `name` or its `sequenceDao`", "add the property")),
        }
    }
    if beans.of_class("DefaultSequence").next().is_some() {
        beans.report.note("A DefaultSequence is not imported. Define a sequence whose `start` is above its value.");
    }
    sequences
}

fn group(dao: Bean, beans: &Beans) -> Draft {
    let mut sequence = Draft::new(dao.origin());
    sequence.set("source", "group");
    sequence.set_list("nodes", dao.get("dbGroupKeys").map(|keys| keys.texts()).unwrap_or_default());
    for (theirs, ours) in [("dscount", "slots"), ("innerStep", "block")] {
        sequence
            .set_some(ours, dao.text(theirs).and_then(|text| java::integer(theirs, text, dao.origin(), beans.report)));
    }
    sequence.set_some("adjust", dao.flag("adjust"));
    for (theirs, ours) in TEXTS {
        sequence.set_some(ours, dao.text(theirs));
    }
    sequence
}
