//! Certificates for a test.

use std::path::PathBuf;

use mysql_async::{OptsBuilder, SslOpts};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use shardcat_testbed::Scratch;

/// An authority that nobody else trusts.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    scratch: Scratch,
    pub ca: PathBuf,
}

pub struct Issued {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for Authority {
    fn default() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().expect("a key")).expect("signing");
        let scratch = Scratch::new().expect("a temporary folder");
        let ca = scratch.write("ca.pem", issuer.pem()).expect("a writable folder");
        Self { issuer, scratch, ca }
    }
}

impl Authority {
    /// `name` is a host's name or address.
    pub fn issue(&self, name: &str) -> Issued {
        let key = KeyPair::generate().expect("a key");
        let parameters = CertificateParams::new([name.to_owned()]).expect("a valid name");
        let certificate = parameters.signed_by(&key, &self.issuer).expect("signing");
        let write = |kind, pem| self.scratch.write(&format!("{name}.{kind}"), pem).expect("a writable folder");
        Issued { certificate: write("crt", certificate.pem()), key: write("key", key.serialize_pem()) }
    }

    /// Makes a client use TLS, and trust this authority alone.
    pub fn trusted_by(&self, opts: OptsBuilder) -> OptsBuilder {
        opts.ssl_opts(
            SslOpts::default().with_disable_built_in_roots(true).with_root_certs(vec![self.ca.clone().into()]),
        )
    }

    /// The options that give a database server a certificate.
    pub fn server_options(&self, name: &str) -> [String; 3] {
        let Issued { certificate, key } = self.issue(name);
        [("ca", &self.ca), ("cert", &certificate), ("key", &key)]
            .map(|(option, path)| format!("--ssl-{option}={}", path.display()))
    }
}

impl Issued {
    /// As settings in an inline table.
    pub fn toml(&self) -> String {
        format!("certificate = {:?}, key = {:?}", self.certificate, self.key)
    }
}
