//! The user's certificate, or one that Segue makes and keeps.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use segue_model::{Error, Home, Result};
use tokio_rustls::TlsAcceptor;

pub fn given(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    load(certificate, key).map(|(acceptor, _)| acceptor)
}

/// With its fingerprint. It stays the same, so that a browser that has accepted it once does not ask again.
pub fn generated(home: &Home, names: &[String]) -> Result<(TlsAcceptor, String)> {
    let file = home.data_dir().join("tls.pem");
    if !file.exists() {
        let addresses = crate::address::own_addresses().into_iter().chain([[127, 0, 0, 1].into()]);
        let names: Vec<_> = names.iter().cloned().chain(addresses.map(|address| address.to_string())).collect();
        let made = rcgen::generate_simple_self_signed(names).map_err(Error::internal)?;
        crate::write_private(&file, (made.cert.pem() + &made.signing_key.serialize_pem()).as_bytes())?;
    }
    load(&file, &file)
}

fn load(certificate: &Path, key: &Path) -> Result<(TlsAcceptor, String)> {
    let unreadable = |path: &Path, error| Error::usage(format!("cannot read {} as PEM: {error}", path.display()));
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|error| unreadable(certificate, error))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let digest = chain
        .first()
        .map(|own| segue_client::fingerprint_of(own))
        .ok_or_else(|| Error::usage(format!("{} holds no certificate", certificate.display())))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc would swell every process")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    let config = config.map_err(|error| {
        Error::usage(format!("cannot use {} with {}: {error}", certificate.display(), key.display()))
    })?;
    Ok((Arc::new(config).into(), digest))
}
