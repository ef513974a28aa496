//! Each starter project is made, built, linted and tried as a user would, then answers in a running proxy.
//!
//! Needs each language's compiler and linter, which `.ci/run` installs.

mod catlet;
mod faults;
mod partition;
mod project;

macro_rules! languages {
    ($($language:ident)*) => {$(
        mod $language {
            #[test]
            fn partition() {
                crate::partition::check(stringify!($language));
            }

            #[test]
            fn catlet() {
                crate::catlet::check(stringify!($language));
            }
        }
    )*};
}

languages!(c go javascript python rust);
