//! TCP, with TLS if the address asks for it.
//!
//! `rustls::Stream` may read while it is asked to write and the reverse, which would leave a thread waiting on the
//! socket for bytes that another has taken. Here each direction keeps to itself.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use rustls::ClientConnection;
use rustls::pki_types::ServerName;

use crate::remote::Remote;

pub struct Socket {
    pub tcp: TcpStream,
    tls: Option<ClientConnection>,
}

impl Socket {
    pub fn connect(remote: &Remote) -> io::Result<Self> {
        let mut tcp = dial(remote)?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(remote.pace.patience))?;
        tcp.set_write_timeout(Some(remote.pace.patience))?;
        let tls = remote.endpoint.encrypted.then(|| encrypt(remote, &mut tcp)).transpose()?;
        Ok(Self { tcp, tls })
    }
}

fn dial(remote: &Remote) -> io::Result<TcpStream> {
    let addresses: Vec<_> = (remote.endpoint.host.as_str(), remote.endpoint.port).to_socket_addrs()?.collect();
    let mut dialled = Err(io::Error::other("host not found"));
    for address in &addresses {
        let share = remote.pace.patience.div_f64(addresses.len() as f64);
        dialled = dialled.or_else(|_| TcpStream::connect_timeout(address, share));
    }
    dialled
}

fn encrypt(remote: &Remote, tcp: &mut TcpStream) -> io::Result<ClientConnection> {
    let name = ServerName::try_from(remote.endpoint.host.clone()).map_err(io::Error::other)?;
    let tls = remote.trust.for_socket().and_then(|config| ClientConnection::new(config, name));
    let mut tls = tls.map_err(io::Error::other)?;
    while tls.is_handshaking() {
        tls.complete_io(tcp)
            .map_err(|error| if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error })?;
    }
    Ok(tls)
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.tcp.read(buffer) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
            tls.read_tls(&mut self.tcp)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.tcp.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.tcp)?;
        }
        Ok(())
    }
}
