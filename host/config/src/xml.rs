//! Reads an XML file into a tree. A DOCTYPE is skipped, so nothing is fetched and no entity is expanded.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use quick_xml::errors::{Error, IllFormedError};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::problems::Report;
use crate::text::{Source, is_garbled, read_bytes, whole_file};
use crate::{Origin, Problem, names};

const MAX_DEPTH: usize = 64;

pub struct Element {
    /// Without its namespace prefix.
    pub name: String,
    pub attributes: IndexMap<String, String>,
    pub children: Vec<Element>,
    text: String,
    pub origin: Origin,
}

impl Element {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn text(&self) -> &str {
        self.text.trim()
    }

    /// An attribute that is present and not blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn require(&self, name: &str, report: &Report) -> Option<&str> {
        let missing = || format!("<{}> has no `{name}`", self.name);
        self.get(name).or_else(|| report.fail(&self.origin, missing(), format!("add {name}=\"...\"")))
    }

    /// A required attribute that is a list of names, with ranges expanded.
    pub fn names(&self, name: &str, report: &Report) -> Option<Vec<String>> {
        names::expand(names::split(self.require(name, report)?), &self.origin, report)
    }

    /// Refuses other attributes and children: a misspelt one would silently lose its effect.
    pub fn allow_only(&self, attributes: &[&str], children: &[&str], report: &Report) {
        let is_unknown = |name: &&String| !attributes.contains(&name.as_str()) && !name.starts_with("xmlns");
        for name in self.attributes.keys().filter(is_unknown).filter(|name| !name.contains(':')) {
            report.unknown::<()>(&self.origin, "attribute", name, attributes);
        }
        for child in self.children.iter().filter(|child| !children.contains(&child.name.as_str())) {
            report.unknown::<()>(&child.origin, "element", &child.name, children);
        }
    }
}

pub fn read(path: &Path, report: &Report) -> Option<Element> {
    parse(path, &read_bytes(path, &whole_file(path), report)?, report)
}

pub fn parse(path: &Path, bytes: &[u8], report: &Report) -> Option<Element> {
    let source = Source::decode(path, bytes, declared_encoding(bytes).unwrap_or(UTF_8));
    tree(&source).map_err(|fault| report.problem(&fault.origin, fault.message, fault.fix)).ok()
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let Ok(Event::Decl(declaration)) = Reader::from_str(head.trim_start()).read_event() else { return None };
    // A declaration that could be read this way is not in UTF-16, whatever it says.
    Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).map(Encoding::output_encoding)
}

fn tree(source: &Source) -> Result<Element, Problem> {
    let mut reader = Reader::from_str(&source.text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut root) = (Vec::<Element>::new(), None);
    loop {
        let origin = source.origin(reader.buffer_position() as usize);
        let fault = |message: &str, fix: &str| Problem {
            origin: origin.clone(),
            message: message.to_owned(),
            fix: fix.to_owned(),
        };
        let invalid = |error| {
            let (message, fix) = explain(error);
            fault(&format!("invalid XML: {message}"), fix)
        };
        let garbled = match reader.read_event().map_err(invalid)? {
            Event::Start(_) if root.is_some() => return Err(fault("there is a second root element", "remove it")),
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(fault(&format!("elements are nested more than {MAX_DEPTH} deep"), "close the open ones"));
            }
            Event::Start(tag) => {
                open.push(element(&tag, &origin).map_err(invalid)?);
                is_garbled(tag.attributes_raw())
            }
            Event::End(_) => {
                match (open.pop(), open.last_mut()) {
                    (Some(closed), Some(parent)) => parent.children.push(closed),
                    (closed, _) => root = closed,
                }
                continue;
            }
            Event::Text(text) => append(&mut open, &text.xml10_content()),
            Event::CData(text) => append(&mut open, &text.xml10_content()),
            Event::GeneralRef(name) => {
                let reference = format!("&{};", name.xml10_content());
                append(&mut open, &quick_xml::escape::unescape(&reference).map_err(|error| invalid(error.into()))?)
            }
            Event::Eof => {
                return root.ok_or_else(|| match open.last() {
                    Some(last) => {
                        fault(&format!("<{}> of line {} is not closed", last.name, last.origin.line), "close it")
                    }
                    None => fault("there is no XML in this file", "check that this is the right file"),
                });
            }
            _ => continue,
        };
        if garbled {
            let fix = "save the file as UTF-8, or name its encoding: <?xml version=\"1.0\" encoding=\"GBK\"?>";
            return Err(fault("this text is not in the file's declared encoding", fix));
        }
    }
}

/// Says whether the text is garbled.
fn append(open: &mut [Element], text: &str) -> bool {
    if let Some(element) = open.last_mut() {
        element.text.push_str(text);
    }
    is_garbled(text)
}

fn element(tag: &BytesStart, origin: &Origin) -> Result<Element, Error> {
    let mut attributes = IndexMap::new();
    for attribute in tag.attributes() {
        let attribute = attribute?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
        attributes.insert(attribute.key.into_inner().to_owned(), value.into_owned());
    }
    let name = tag.local_name().into_inner().to_owned();
    Ok(Element { name, attributes, children: Vec::new(), text: String::new(), origin: origin.clone() })
}

/// The library's own messages may quote a piece of a password.
fn explain(error: Error) -> (String, &'static str) {
    const ESCAPE: &str = "write `&` as `&amp;` and `<` as `&lt;`, and paste in what an entity stands for";
    match error {
        Error::IllFormed(IllFormedError::MismatchedEndTag { .. } | IllFormedError::UnmatchedEndTag(_)) => {
            ("this end tag does not match the open element".to_owned(), "close each element before its parent")
        }
        Error::InvalidAttr(_) => (
            "an attribute is repeated or malformed".to_owned(),
            "write each once, as name=\"value\" in straight quotes",
        ),
        Error::Escape(_) | Error::IllFormed(IllFormedError::UnclosedReference) => {
            ("`&` starts no standard entity".to_owned(), ESCAPE)
        }
        Error::Syntax(error) => (error.to_string(), "close the tag, quote or comment that starts here"),
        _ => ("malformed markup".to_owned(), ESCAPE),
    }
}
