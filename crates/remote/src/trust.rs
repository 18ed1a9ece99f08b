//! Whose certificates are believed, in the form that each transport wants.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub enum Trust {
    Public,
    Only(Vec<CertificateDer<'static>>),
}

impl Trust {
    pub fn named(file: Option<&str>) -> Result<Self, String> {
        file.filter(|path| !path.is_empty()).map_or(Ok(Self::Public), |path| Self::from_file(path.as_ref()))
    }

    pub fn from_file(path: &Path) -> Result<Self, String> {
        let roots = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
        roots.map(Self::Only).map_err(|error| format!("cannot read the certificates in {path:?}: {error}"))
    }

    pub fn for_http(&self) -> TlsConfig {
        let roots = match self {
            Self::Public => RootCerts::WebPki,
            Self::Only(roots) => roots.iter().map(|root| Certificate::from_der(root).to_owned()).into(),
        };
        TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(roots).build()
    }

    pub fn for_socket(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let mut store = RootCertStore::empty();
        match self {
            Self::Public => store.roots.extend_from_slice(webpki_roots::TLS_SERVER_ROOTS),
            Self::Only(roots) => _ = store.add_parsable_certificates(roots.iter().cloned()),
        }
        let builder = ClientConfig::builder_with_provider(provider());
        Ok(Arc::new(builder.with_safe_default_protocol_versions()?.with_root_certificates(store).with_no_client_auth()))
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc would swell every process")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
