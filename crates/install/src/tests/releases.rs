use std::sync::mpsc::channel;
use std::time::{Duration, SystemTime};

use super::*;
use crate::shelf::Shelf;

fn version(version: &str) -> Plan {
    binary(version, &serve_file(format!("#!{version}")))
}

#[test]
fn installed_agents_are_listed_in_order() {
    let room = Room::new();
    assert_eq!((room.installed(), crate::all_installed(&room.dir())), (None, vec![]));
    for id in ["b", "damaged", "a"] {
        room.install(&Plan { id: id.into(), ..version("1") }).unwrap();
    }
    std::fs::write(room.dir().join("damaged/installed.json"), "{").unwrap();
    assert_eq!(crate::all_installed(&room.dir()), ["a", "b"]);
}

#[test]
fn a_failed_install_leaves_the_earlier_one() {
    let room = Room::new();
    let first = room.install(&version("1")).unwrap();
    let cut_off = serve(|_, stream| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n#!"));
    for again in ["1", "2"] {
        assert_fails(room.install(&binary(again, &cut_off)), "it was cut off");
        assert_eq!((room.installed(), room.releases()), (Some(first.clone()), vec!["1".into()]));
        assert_eq!(program(&first), "#!1");
    }
}

#[test]
fn what_a_killed_install_left_is_cleared_by_the_next() {
    let room = Room::new();
    let first = room.install(&version("1")).unwrap();
    std::mem::forget(Shelf::lock(&room.dir(), "agent", &mut |_| {}).unwrap().begin("2").unwrap());
    assert_eq!((room.installed(), room.releases().join(" ")), (Some(first), "1 2".into()));
    room.install(&version("3")).unwrap();
    assert_eq!(room.releases(), ["1", "3"]);
}

#[test]
fn a_replaced_version_stays_until_the_machine_has_restarted() {
    let mut room = Room::new();
    let all = ["1", "1", "2", "3"].map(|number| room.install(&version(number)).unwrap());
    assert_eq!(all.each_ref().map(program), ["#!1", "#!1", "#!2", "#!3"]);
    assert_eq!(room.releases(), ["1", "1", "2", "3"]);
    room.host.booted = SystemTime::now() + Duration::from_secs(60);
    room.install(&version("4")).unwrap();
    assert_eq!(room.releases(), ["3", "4"]);
}

#[test]
fn a_second_install_waits_for_the_first() {
    let room = &Room::new();
    let first = room.install(&version("1")).unwrap();
    let ((asked, is_asked), (go_on, may_go_on), (report, reports)) = (channel(), channel(), channel());
    let slow = serve(move |_, stream| {
        asked.send(()).unwrap();
        may_go_on.recv().unwrap();
        reply(stream, "200 OK", b"#!2")
    });
    std::thread::scope(move |scope| {
        let second = scope.spawn(move || room.install(&binary("2", &slow)).unwrap());
        is_asked.recv().unwrap();
        let third = scope.spawn(move || {
            version("3").install_on(&room.host, &room.dir(), &mut |progress| drop(report.send(progress))).unwrap()
        });
        assert_eq!(reports.recv().unwrap(), Progress::Step("waiting for another install of agent".into()));
        assert_eq!(room.installed(), Some(first));
        go_on.send(()).unwrap();
        let (second, third) = (second.join().unwrap(), third.join().unwrap());
        assert_eq!((program(&second), room.installed()), ("#!2".into(), Some(third)));
    });
}
