//! Spring beans and their properties, in each of the ways that Spring lets a file write them.

use indexmap::IndexMap;

use crate::problems::Report;
use crate::xml::Element;
use crate::{Origin, java};

const MAX_PARENTS: usize = 16;

pub struct Beans<'a> {
    all: Vec<&'a Element>,
    by_name: IndexMap<&'a str, &'a Element>,
    pub report: &'a Report,
}

impl<'a> Beans<'a> {
    pub fn new(roots: &'a [Element], report: &'a Report) -> Self {
        let all: Vec<_> = roots.iter().flat_map(|root| root.all("bean")).collect();
        let mut by_name = IndexMap::new();
        for (name, bean) in all.iter().filter_map(|bean| Some((bean.get("id").or(bean.get("name"))?, *bean))) {
            if let Some(first) = by_name.insert(name, bean) {
                let message = format!("bean `{name}` is also defined at {}", first.origin);
                report.problem(&bean.origin, message, "import one version of the rules");
            }
        }
        Self { all, by_name, report }
    }

    pub fn of_class(&'a self, class: &'a str) -> impl Iterator<Item = Bean<'a>> {
        let beans = self.all.iter().filter(|bean| bean.get("abstract") != Some("true"));
        beans.map(|element| Bean { element, beans: self }).filter(move |bean| bean.class().ends_with(class))
    }

    pub fn find(&'a self, name: &str) -> Option<Bean<'a>> {
        self.by_name.get(name).map(|element| Bean { element, beans: self })
    }

    fn named(&'a self, name: &str, at: &Origin) -> Option<Bean<'a>> {
        self.find(name).or_else(|| {
            self.report.fail(
                at,
                format!("there is no bean `{name}`"),
                "correct the name, or also give the file that has it",
            )
        })
    }
}

#[derive(Clone, Copy)]
pub struct Bean<'a> {
    element: &'a Element,
    beans: &'a Beans<'a>,
}

impl<'a> Bean<'a> {
    pub fn id(self) -> Option<&'a str> {
        self.element.get("id").or(self.element.get("name"))
    }

    pub fn origin(self) -> &'a Origin {
        &self.element.origin
    }

    pub fn fail<T>(self, message: impl Into<String>, fix: impl Into<String>) -> Option<T> {
        self.beans.report.fail(self.origin(), message, fix)
    }

    /// This bean, then those that it inherits from.
    fn lineage(self) -> impl Iterator<Item = &'a Element> {
        let parent = move |bean: &Self| self.beans.named(bean.element.get("parent")?, bean.origin());
        std::iter::successors(Some(self), parent).take(MAX_PARENTS).map(|bean| bean.element)
    }

    pub fn class(self) -> &'a str {
        self.lineage().find_map(|element| element.get("class")).unwrap_or_default()
    }

    fn properties(self) -> impl Iterator<Item = (&'a str, Holder<'a>)> {
        let beans = self.beans;
        self.lineage().flat_map(move |bean| {
            let holder = move |element, value, reference| Holder { element, value, reference, beans };
            let nested = bean
                .all("property")
                .filter_map(move |property| Some((property.get("name")?, holder(property, "value", "ref"))));
            let shorthand = bean.attributes.keys().filter_map(move |attribute| {
                let name = attribute.strip_prefix("p:")?;
                Some(match name.strip_suffix("-ref") {
                    Some(name) => (name, holder(bean, "", attribute)),
                    None => (name, holder(bean, attribute, "")),
                })
            });
            nested.chain(shorthand)
        })
    }

    pub fn get(self, name: &str) -> Option<Holder<'a>> {
        self.properties().find(|(found, _)| *found == name).map(|(_, holder)| holder)
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.get(name)?.texts().first().copied()
    }

    pub fn flag(self, name: &str) -> Option<bool> {
        java::flag(name, self.text(name)?, self.origin(), self.beans.report)
    }

    pub fn entries(self, name: &str) -> Vec<(&'a str, Holder<'a>)> {
        self.get(name).map(Holder::entries).unwrap_or_default()
    }

    /// Refuses any property that is neither `used` nor known to be `harmless`, since it may decide where rows go.
    pub fn allow_only(self, used: &[&str], harmless: &[&str]) {
        for (name, holder) in self.properties().filter(|(name, _)| !used.contains(name)) {
            if harmless.contains(&name) {
                self.beans.report.ignored(name);
            } else {
                let fix = format!("remove it once the rules need only: {}", used.join(", "));
                self.beans.report.problem(holder.origin(), format!("property `{name}` cannot be translated"), fix);
            }
        }
    }
}

/// A property or a map entry: something whose value is in an attribute or in a child.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    element: &'a Element,
    /// The attributes that hold text, and the name of a bean.
    value: &'a str,
    reference: &'a str,
    beans: &'a Beans<'a>,
}

impl<'a> Holder<'a> {
    pub fn origin(self) -> &'a Origin {
        &self.element.origin
    }

    /// One value or a list of them, without the blank ones.
    pub fn texts(self) -> Vec<&'a str> {
        let lists =
            self.element.children.iter().filter(|child| ["list", "set", "array"].contains(&child.name.as_str()));
        let items: Vec<_> = self.element.all("value").chain(lists.flat_map(|list| &list.children)).collect();
        let texts = self.element.get(self.value).into_iter().chain(items.iter().map(|item| item.text()));
        let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
        if self.is_bean() || items.iter().any(|item| item.name != "value") {
            self.beans.report.problem(self.origin(), "a Java object cannot be translated", "write the value as text");
        } else if texts.iter().any(|text| text.starts_with("${")) {
            self.beans.report.problem(self.origin(), "this value is a ${placeholder}", "write the value in its place");
        }
        texts
    }

    pub fn is_bean(self) -> bool {
        self.element.get(self.reference).is_some()
            || self.element.all("ref").chain(self.element.all("bean")).count() > 0
    }

    pub fn bean(self) -> Option<Bean<'a>> {
        if let Some(element) = self.element.all("bean").next() {
            return Some(Bean { element, beans: self.beans });
        }
        let nested = self.element.all("ref").find_map(|reference| reference.get("bean").or(reference.get("local")));
        match self.element.get(self.reference).or(nested) {
            Some(name) => self.beans.named(name, self.origin()),
            None => self.beans.report.fail(self.origin(), "this must refer to a bean", "add <ref bean=\"...\"/>"),
        }
    }

    fn entries(self) -> Vec<(&'a str, Self)> {
        let report = self.beans.report;
        let Some(map) = self.element.all("map").next() else {
            return report
                .fail(self.origin(), "this property must hold a <map>", "write the map inside it")
                .unwrap_or_default();
        };
        let entry = |element: &'a Element| {
            let nested_key = element.all("key").flat_map(|key| key.all("value")).map(Element::text).next();
            let key = nested_key.or_else(|| element.require("key", report))?;
            Some((key, Self { element, value: "value", reference: "value-ref", ..self }))
        };
        map.all("entry").filter_map(entry).collect()
    }
}
