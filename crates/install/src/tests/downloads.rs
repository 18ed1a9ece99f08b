use std::io::Read;
use std::time::Duration;

use super::*;

/// From `sha256sum`.
const SCRIPT_SHA256: &str = "2a9397e2507b844e22d730c5023a4186028b4c051d344861a4002ab9b749d81b";

fn with_checksum(url: &str, sha256: &str) -> Result<Plan, String> {
    let way = json!({"archive": url, "sha256": sha256, "cmd": "agent", "args": ["--acp"], "env": {"MODE": "acp"}});
    listed("1.0", json!({"binary": {platform(): way, "other-platform": 4}, "npx": {"package": "agent"}}))
}

/// Sends `start`, and then nothing until the client hangs up.
fn stalling(start: &'static str) -> String {
    serve(move |_, stream| stream.write_all(start.as_bytes()).and_then(|()| stream.read_to_end(&mut vec![]).map(drop)))
}

#[test]
fn a_verified_binary_is_installed_as_listed() {
    let (room, url) = (Room::new(), serve_file(SCRIPT) + "/agent");
    let plan = with_checksum(&url, &SCRIPT_SHA256.to_uppercase()).unwrap();
    assert_eq!(plan.source(), url);
    let (installed, mut seen) = room.watch(&plan);
    let installed = installed.unwrap();
    let expected = Installed {
        name: "Agent".into(),
        version: "1.0".into(),
        command: vec![installed.command[0].clone(), "--acp".into()],
        env: [("MODE".into(), "acp".into())].into(),
    };
    assert_eq!((&installed, room.installed().as_ref()), (&expected, Some(&expected)));
    assert!(Path::new(&installed.command[0]).starts_with(room.dir().join("agent").canonicalize().unwrap()));
    let size = SCRIPT.len() as u64;
    seen.retain(|progress| !matches!(progress, Progress::Bytes { done, .. } if *done < size));
    let bytes = Progress::Bytes { done: size, total: Some(size) };
    assert_eq!(seen, [Progress::Step(format!("downloading {url}")), bytes, Progress::Step("unpacking".into())]);
}

#[test]
fn a_wrong_checksum_refuses_and_a_missing_one_warns() {
    let (room, url) = (Room::new(), serve_file(format!("{SCRIPT}# changed")));
    let (outcome, seen) = room.watch(&with_checksum(&url, SCRIPT_SHA256).unwrap());
    assert_fails(outcome, &format!("but the registry says {SCRIPT_SHA256}"));
    assert!(!seen.contains(&Progress::Step("unpacking".into())));
    assert_fails(with_checksum(&url, ""), "not 64 hexadecimal digits");
    assert!(matches!(&room.watch(&binary("1.0", &url)).1[0], Progress::Warning(text) if text.contains("no checksum")));
}

#[test]
fn redirects_are_followed_but_not_for_ever() {
    let file = serve_file(SCRIPT);
    let url = serve(move |path, stream| match path {
        "/latest" => reply(stream, "302 Found\r\nLocation: /v1", b""),
        "/v1" => reply(stream, &format!("307 Moved\r\nLocation: {file}"), b""),
        "/loop" => reply(stream, "302 Found\r\nLocation: loop", b""),
        _ => reply(stream, "404 Not Found", SCRIPT.as_bytes()),
    });
    let install = |path| Room::new().install(&binary("1.0", &format!("{url}/{path}")));
    install("latest").unwrap();
    assert_fails(install("loop"), "it redirects more than 10 times");
    assert_fails(install("gone"), "/gone: the server answered 404 Not Found");
}

#[test]
fn a_limit_that_is_reached_is_named() {
    let begun = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n#!";
    let mut room = Room::new();
    room.host.download.bytes = 1 << 20;
    let endless = serve(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
        std::io::copy(&mut std::io::repeat(0), stream).map(drop)
    });
    for url in [endless, stalling("HTTP/1.1 200 OK\r\nContent-Length: 2000000\r\n\r\n")] {
        assert_fails(room.install(&binary("1.0", &url)), "it is over the limit of 1 MiB");
    }
    room.host.download.total = Duration::from_millis(100);
    assert_fails(room.install(&binary("1.0", &stalling(begun))), "longer than the limit of 100ms");
    (room.host.download.total, room.host.download.silence) = (Duration::from_secs(60), Duration::from_millis(300));
    for start in ["", begun] {
        assert_fails(room.install(&binary("1.0", &stalling(start))), "300ms");
    }
}

#[test]
fn a_registry_may_lack_the_agent_or_be_no_registry() {
    let look_up = |body: &str| Plan::from_registry(&serve_file(body), "agent");
    assert!(look_up(r#"{"agents": [{"id": "other"}]}"#).unwrap().is_none());
    for body in ["<html>", "[]", r#"{"agents": 4}"#] {
        assert_fails(look_up(body), "is not an agent registry");
    }
    assert_fails(look_up(r#"{"agents": [{"id": "agent"}]}"#), "entry for agent cannot be used: `version` is missing");
    assert_fails(listed("1.0", json!({"binary": {"other-platform": {}}})), &format!("no binary for {}", platform()));
    assert_fails(listed("1.0.0", json!({"npx": {"package": "agent", "args": "--acp"}})), "`args`: invalid type");
}

#[test]
fn no_id_version_or_command_is_a_way_out() {
    let (room, url) = (Room::new(), serve_file(SCRIPT));
    for cmd in ["../agent", "bin/../../agent", "/agent", ".", ""] {
        let ways = json!({"binary": {platform(): {"archive": url, "cmd": cmd}}});
        assert_fails(listed("1.0", ways), "is not a file inside the download");
    }
    let plan = binary("1.0", &url);
    room.install(&plan).unwrap();
    for bad in ["..", "../my agents/agent", "a/b", "", "-x", "a\0"] {
        assert_fails(Plan::from_registry(&url, bad), "is not an agent's id");
        assert_fails(listed(bad, json!({})), "is not a version");
        assert_fails(room.install(&Plan { id: bad.into(), ..plan.clone() }), "is not an agent's id");
        assert_fails(room.install(&Plan { version: bad.into(), ..plan.clone() }), "is not a version");
        assert_eq!(crate::installed(&room.dir(), bad), None);
    }
}

#[test]
fn an_https_address_is_greeted_with_tls() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let client = std::thread::spawn(move || Plan::from_registry(&url, "agent"));
    let mut record = [0; 2];
    listener.accept().unwrap().0.read_exact(&mut record).unwrap();
    assert_eq!(record, *b"\x16\x03");
    assert_fails(client.join().unwrap(), "cannot download https://");
}
