//! Where a listener can be reached, and how other commands find one that is running.

use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use axum::http::Uri;
use segue_model::{Error, Home, Invitation, Offer, Result};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listening {
    pub address: SocketAddr,
    /// For a browser on this machine, and for a phone if one can reach it.
    pub local_url: String,
    pub remote_url: Option<String>,
    /// The SHA-256 of its certificate, if Segue made that.
    pub fingerprint: Option<String>,
    /// What it was started with.
    pub options: crate::Options,
}

/// Says that a listener is running, for as long as it is held.
pub struct Notice {
    path: PathBuf,
    _lock: File,
}

pub struct Public {
    pub url: String,
    pub host: String,
}

impl Public {
    pub fn parse(url: &str) -> Result<Self> {
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.scheme_str() == Some("https") && uri.path() == "/" && uri.query().is_none());
        let host = uri.as_ref().and_then(Uri::host).map(str::to_lowercase);
        let host =
            host.ok_or_else(|| Error::usage(format!("`{url}` is not an address such as https://desk.example.com")))?;
        Ok(Self { url: url.trim_end_matches('/').into(), host })
    }
}

/// This machine's addresses on its networks, those of IPv4 first.
pub fn own_addresses() -> Vec<IpAddr> {
    let found = if_addrs::get_if_addrs().unwrap_or_default().into_iter().filter(|interface| !interface.is_loopback());
    // No phone is on a container's bridge.
    let is_bridge = |name: &str| ["docker", "br-", "veth", "virbr"].iter().any(|start| name.starts_with(start));
    let mut found: Vec<_> = found.map(|interface| (is_bridge(&interface.name), interface.ip())).collect();
    found.sort_by_key(|(is_bridge, address)| (*is_bridge, address.is_ipv6()));
    found.into_iter().map(|(_, address)| address).collect()
}

pub fn own_names() -> Vec<String> {
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let local = format!("{}.local", name.split('.').next().unwrap_or_default());
    ["localhost".into(), name, local].into_iter().filter(|name| name.is_ascii() && !name.is_empty()).collect()
}

fn notices(home: &Home) -> PathBuf {
    home.run_dir().join("listeners")
}

impl Listening {
    pub(crate) fn new(
        address: SocketAddr,
        has_tls: bool,
        public: Option<String>,
        fingerprint: Option<String>,
        options: crate::Options,
    ) -> Self {
        let url = |ip| format!("{}://{}", if has_tls { "https" } else { "http" }, SocketAddr::new(ip, address.port()));
        let (local, remote) = match address.ip() {
            any if any.is_unspecified() => (IpAddr::from([127, 0, 0, 1]), own_addresses().first().copied()),
            own => (own, Some(own).filter(|own| !own.is_loopback())),
        };
        Self { address, local_url: url(local), remote_url: public.or(remote.map(url)), fingerprint, options }
    }

    pub(crate) fn post(&self, home: &Home) -> Result<Notice> {
        let path = notices(home).join(format!("{}.json", std::process::id()));
        crate::write_private(&path, &serde_json::to_vec(self)?)?;
        let lock = File::open(&path)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| Error::file("lock", &path, error))?;
        Ok(Notice { path, _lock: lock })
    }

    /// Those that are running for this home.
    pub fn all(home: &Home) -> Vec<Self> {
        let files =
            notices(home).read_dir().into_iter().flatten().flatten().filter_map(|entry| File::open(entry.path()).ok());
        files
            .filter(|file| file.try_lock_shared().is_err())
            .filter_map(|file| serde_json::from_reader(file).ok())
            .collect()
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// The code is in the fragment, which a browser sends to nobody.
pub fn invitation(offer: Offer, site: Option<&str>) -> Invitation {
    let url = site.map(|site| format!("{site}/#pair={}", offer.code));
    let code = url.as_ref().and_then(|url| qrcode::QrCode::with_error_correction_level(url, qrcode::EcLevel::L).ok());
    let rows = |code: qrcode::QrCode| {
        code.to_colors()
            .chunks(code.width())
            .map(|row| row.iter().map(|cell| cell.select('1', '0')).collect())
            .collect()
    };
    Invitation { offer, url, qr: code.map(rows).unwrap_or_default() }
}

/// A QR code for a terminal, two rows to a line and with its margin. The blocks are its dark cells.
pub fn qr_lines(qr: &[String]) -> Vec<String> {
    const MARGIN: usize = 2;
    let size = qr.len() + 2 * MARGIN;
    let is_dark = |x: usize, y: usize| {
        qr.get(y.wrapping_sub(MARGIN)).and_then(|row| row.as_bytes().get(x.wrapping_sub(MARGIN))) == Some(&b'1')
    };
    let cell = |x, y| [' ', '▄', '▀', '█'][2 * usize::from(is_dark(x, y)) + usize::from(is_dark(x, y + 1))];
    (0..size).step_by(2).map(|y| (0..size).map(|x| cell(x, y)).collect()).collect()
}
