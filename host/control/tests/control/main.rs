//! `Control` on real servers, with no proxy in front: what clients cannot time or see.

mod catalog;
mod repair;
mod site;
mod swap;
