//! TLS settings. Their files are read at each use, so that a renewed certificate needs no reload.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier, WantsVersions};

/// Towards clients.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenerTls {
    pub identity: TlsIdentity,
    /// Refuses clients that do not use it.
    pub required: bool,
}

/// Towards a server.
#[derive(Clone, Debug, PartialEq)]
pub struct BackendTls {
    /// None trusts the public authorities.
    pub ca: Option<PathBuf>,
    /// What the certificate must name. None is the server's host.
    pub name: Option<String>,
    pub identity: Option<TlsIdentity>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TlsIdentity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl ListenerTls {
    pub fn load(&self) -> io::Result<Arc<ServerConfig>> {
        let (chain, key) = self.identity.load()?;
        let config = builder(ServerConfig::builder_with_provider).with_no_client_auth().with_single_cert(chain, key);
        let mut config = config.map_err(|error| unusable(&self.identity.key, error))?;
        // MySQL clients hardly ever resume a session.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

impl BackendTls {
    pub fn load(&self) -> io::Result<Arc<ClientConfig>> {
        let builder = builder(ClientConfig::builder_with_provider).with_root_certificates(self.roots()?);
        let Some(identity) = &self.identity else { return Ok(Arc::new(builder.with_no_client_auth())) };
        let (chain, key) = identity.load()?;
        builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(|error| unusable(&identity.key, error))
    }

    fn roots(&self) -> io::Result<RootCertStore> {
        let Some(path) = &self.ca else { return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()) };
        let mut roots = RootCertStore::empty();
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|error| unusable(path, error))?;
        }
        Ok(roots)
    }
}

impl TlsIdentity {
    fn load(&self) -> io::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        // The parser's own message may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&pem(&self.key)?);
        let key = key.map_err(|_| unusable(&self.key, "it holds no unencrypted private key in PEM"))?;
        Ok((certificates(&self.certificate)?, key))
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds minutes sooner than aws-lc")]
fn builder<Side: ConfigSide>(
    start: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    start(ring::default_provider().into()).with_safe_default_protocol_versions().expect("ring has their ciphers")
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem(path)?).map(Result::ok).collect();
    chain.filter(|chain| !chain.is_empty()).ok_or_else(|| unusable(path, "it holds no certificate in PEM"))
}

/// Without a byte order mark.
pub fn pem(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes())
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot use {}: {cause}", path.display()))
}
