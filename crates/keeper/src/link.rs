//! The daemon's end of the connection to a keeper.

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::protocol::{decode, encode};
use crate::{Address, Order, Report};

pub struct Orders(OwnedWriteHalf);

pub struct Reports {
    socket: OwnedReadHalf,
    buffer: BytesMut,
}

pub async fn connect(address: &Address) -> io::Result<(Orders, Reports)> {
    let (socket, orders) = UnixStream::connect(address.socket()).await?.into_split();
    Ok((Orders(orders), Reports { socket, buffer: BytesMut::new() }))
}

impl Orders {
    /// Once this returns, the keeper gets the orders even if the daemon dies.
    pub async fn send(&mut self, orders: &[Order]) -> io::Result<()> {
        let bytes = orders.iter().try_fold(vec![], |buffer, order| encode(order, buffer))?;
        self.0.write_all(&bytes).await
    }
}

impl Reports {
    /// `None` once the keeper is gone.
    pub async fn next(&mut self) -> Option<Report> {
        loop {
            if let Some(report) = decode(&mut self.buffer).ok()? {
                return Some(report);
            }
            if self.buffer.is_empty() {
                // An idle link holds no buffer.
                self.buffer = BytesMut::new();
                self.socket.readable().await.ok()?;
                self.buffer.reserve(64 << 10);
                match self.socket.try_read_buf(&mut self.buffer) {
                    Ok(1..) => {}
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    _ => return None,
                }
            } else {
                self.buffer.reserve(256 << 10);
                self.socket.read_buf(&mut self.buffer).await.ok().filter(|count| *count > 0)?;
            }
        }
    }
}
