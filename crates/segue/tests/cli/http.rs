//! A small HTTP server on loopback, for the registry and the collector.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

pub struct Request {
    pub path: String,
    pub body: Vec<u8>,
}

/// `reply` is given the server's address and a path. Returns the address, and the requests as they come.
pub fn serve(reply: impl Fn(&str, &str) -> Vec<u8> + Send + 'static) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    let own = address.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let (path, mut body) = (head[0].split(' ').nth(1).unwrap().to_owned(), vec![0; length.unwrap_or(0)]);
            reader.read_exact(&mut body).unwrap();
            let content = reply(&own, &path);
            let _ = sender.send(Request { path, body });
            write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", content.len())
                .unwrap();
            socket.write_all(&content).unwrap();
        }
    });
    (address, requests)
}
