//! The arguments of the listeners, and of the devices that reach them.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Json;

#[derive(Args, Default)]
pub struct Listen {
    /// A port, or an address with one [default: 127.0.0.1:7348, and for `pair`, 0.0.0.0:7349]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub listen: Option<SocketAddr>,
    /// Your own certificate chain, as PEM [default: beyond loopback, one that Segue makes]
    #[arg(long, value_name = "FILE", requires = "key")]
    pub cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub key: Option<PathBuf>,
    /// The address by which devices reach it, such as a reverse proxy's
    #[arg(long, value_name = "https://NAME")]
    pub url: Option<String>,
}

#[derive(Subcommand)]
pub enum Devices {
    /// Print a token for a program. It is shown this once
    Add {
        /// What to call it
        name: String,
        /// Let it only view
        #[arg(long)]
        view: bool,
    },
    /// Revoke a device's token
    #[command(alias = "revoke")]
    #[command(alias = "remove")]
    Rm {
        /// Its name or id
        device: String,
    },
    /// Have one count as the nearest whenever it can be reached
    Pin {
        /// Its name or id
        device: String,
    },
    /// Go back to the one that was used last
    Unpin,
    /// Show where the latest asks, news, prose, images and diffs went, and why
    Why,
}

#[derive(Args)]
pub struct Demo {
    /// Show it in the web app
    #[arg(long)]
    pub ui: bool,
    /// Only print the app's address
    #[arg(long, requires = "ui")]
    pub no_open: bool,
}

#[derive(Args)]
pub struct Ui {
    /// Only print the app's address
    #[arg(long)]
    pub no_open: bool,
    #[command(flatten)]
    pub listen: Listen,
}

#[derive(Args)]
pub struct Pair {
    /// Let it only view
    #[arg(long)]
    pub view: bool,
    #[command(flatten)]
    pub listen: Listen,
    #[command(flatten)]
    pub json: Json,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches(':').parse::<u16>().ok().map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    port.or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6))
        .ok_or("expected a port, or ADDRESS:PORT")
}
