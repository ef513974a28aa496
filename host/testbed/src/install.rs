//! Finds a server's programs on the machine or in the cache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail};

use crate::{cache, fetch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    MariaDb,
    MySql,
}

impl Flavor {
    fn key(self) -> &'static str {
        match self {
            Self::MariaDb => "mariadb",
            Self::MySql => "mysql",
        }
    }

    fn daemon(self) -> &'static str {
        match self {
            Self::MariaDb => "mariadbd",
            Self::MySql => "mysqld",
        }
    }
}

impl fmt::Display for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::MariaDb => "MariaDB",
            Self::MySql => "MySQL",
        })
    }
}

/// The programs of one server release.
#[derive(Clone, Debug)]
pub struct Install {
    pub flavor: Flavor,
    /// As the server gives it, such as `8.4.2`.
    pub version: String,
    pub(crate) daemon: PathBuf,
    pub(crate) base: PathBuf,
}

impl Install {
    /// The machine's own programs, or else ones fetched into the cache folder.
    pub fn of(flavor: Flavor) -> Result<Self> {
        if let Some(install) = Self::find(flavor) {
            return Ok(install);
        }
        let folder = fetched(flavor)?;
        Self::find(flavor).with_context(|| format!("the {flavor} in {} does not run; delete it", folder.display()))
    }

    /// Whichever server is here already, or else whichever can be fetched. MariaDB comes first.
    pub fn any() -> Result<Self> {
        Self::find(Flavor::MariaDb).or_else(|| Self::find(Flavor::MySql)).map_or_else(Self::preferred, Ok)
    }

    /// The server that `SHARDCAT_TEST_SERVER` names. The default is MariaDB, or MySQL where only that can be had.
    pub fn for_tests() -> Result<Self> {
        match env::var("SHARDCAT_TEST_SERVER").unwrap_or_default().to_lowercase().as_str() {
            "" => Self::preferred(),
            "mariadb" => Self::of(Flavor::MariaDb),
            "mysql" => Self::of(Flavor::MySql),
            other => bail!("SHARDCAT_TEST_SERVER is {other:?}; set it to mariadb or mysql"),
        }
    }

    fn preferred() -> Result<Self> {
        Self::of(Flavor::MariaDb).or_else(|first| {
            let install = Self::of(Flavor::MySql).map_err(|second| anyhow!("{first:#}\n{second:#}"))?;
            fetch::announce(&format!("{first:#}\nUsing {install} instead."));
            Ok(install)
        })
    }

    /// The command-line client of this flavor. It is fetched if the server was installed without one.
    pub fn client(&self) -> Result<PathBuf> {
        let name = self.flavor.key();
        let within = |base: &Path| Some(base.join("bin").join(name)).filter(|path| path.is_file());
        if let Some(client) = within(&self.base).or_else(|| find_program(name)) {
            return Ok(client);
        }
        let folder = fetched(self.flavor)?;
        let client = within(&folder.join("usr")).or_else(|| within(&folder));
        client.with_context(|| format!("{} lacks {name}; delete it", folder.display()))
    }

    fn find(flavor: Flavor) -> Option<Self> {
        let entry = cache::Entry::named(flavor.key()).ok();
        let cached = entry.as_ref().and_then(cache::Entry::get);
        let cached = cached.into_iter().flat_map(|root| [root.join("usr/sbin"), root.join("bin")]);
        program_folders().chain(cached).find_map(|folder| Self::probe(flavor, &folder.join(flavor.daemon())))
    }

    fn probe(flavor: Flavor, daemon: &Path) -> Option<Self> {
        let daemon = daemon.canonicalize().ok()?;
        let output = Command::new(&daemon).args(["--no-defaults", "--version"]).output().ok()?;
        let banner = String::from_utf8_lossy(&output.stdout);
        let version = banner.split_once(" Ver ")?.1.split([' ', '-']).next()?.to_owned();
        let major: u32 = version.split('.').next()?.parse().ok()?;
        // MariaDB also installs itself as mysqld.
        let fits = banner.contains("MariaDB") == (flavor == Flavor::MariaDb) && major >= 8;
        let base = daemon.parent()?.parent()?.to_owned();
        fits.then_some(Self { flavor, version, daemon, base })
    }
}

impl fmt::Display for Install {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.flavor, self.version)
    }
}

fn fetched(flavor: Flavor) -> Result<PathBuf> {
    cache::Entry::named(flavor.key())?.get_or_make(|folder| fetch::fetch(flavor, folder))
}

/// Looks on `PATH`, then where daemons are kept, since that is often not on a user's `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    program_folders().map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn program_folders() -> impl Iterator<Item = PathBuf> {
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    path.into_iter().chain(["/usr/sbin", "/usr/local/sbin", "/usr/libexec"].map(PathBuf::from))
}
