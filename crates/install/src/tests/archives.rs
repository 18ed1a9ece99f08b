use std::io::Read;

use tar::EntryType;
use zip::write::SimpleFileOptions;

use super::*;

#[derive(Clone, Copy)]
enum Entry<'a> {
    File(&'a str, &'a str),
    ReadOnlyDir(&'a str),
    Link(&'a str, &'a str),
    HardLink(&'a str, &'a str),
}
use Entry::*;

const AGENT: Entry = File("bin/agent", SCRIPT);

fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut builder = tar::Builder::new(vec![]);
    for entry in entries {
        let (kind, name, content, target, mode) = match *entry {
            File(name, content) => (EntryType::Regular, name, content, "", 0o4666),
            ReadOnlyDir(name) => (EntryType::Directory, name, "", "", 0o555),
            Link(name, target) => (EntryType::Symlink, name, "", target, 0o777),
            HardLink(name, target) => (EntryType::Link, name, "", target, 0o644),
        };
        // As extensions, since the builder refuses to put a bad name in a header.
        let names = [("path", name.as_bytes()), ("linkpath", target.as_bytes())];
        builder.append_pax_extensions(names.into_iter().filter(|(_, name)| !name.is_empty())).unwrap();
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, "entry", content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn drain(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = vec![];
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn tar_gz(entries: &[Entry]) -> Vec<u8> {
    drain(flate2::read::GzEncoder::new(tar(entries).as_slice(), flate2::Compression::fast()))
}

/// In two streams, as parallel compressors write it.
fn tar_bz2(entries: &[Entry]) -> Vec<u8> {
    let tar = tar(entries);
    let halves = tar.chunks(tar.len() / 2);
    halves.flat_map(|half| drain(bzip2::read::BzEncoder::new(half, bzip2::Compression::fast()))).collect()
}

/// Written as a stream, so that each size follows its data.
fn zip(entries: &[Entry]) -> Vec<u8> {
    let (mut writer, options) = (zip::ZipWriter::new_stream(vec![]), SimpleFileOptions::default());
    for entry in entries {
        match *entry {
            File(name, content) => {
                writer.start_file(name, options.unix_permissions(0o666)).unwrap();
                writer.write_all(content.as_bytes()).unwrap();
            }
            ReadOnlyDir(name) => writer.add_directory(name, options.unix_permissions(0o555)).unwrap(),
            Link(name, target) | HardLink(name, target) => writer.add_symlink(name, target, options).unwrap(),
        }
    }
    writer.finish().unwrap().into_inner()
}

type Format = fn(&[Entry]) -> Vec<u8>;
const FORMATS: [Format; 3] = [zip, tar_gz, tar_bz2];

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

#[test]
fn every_format_gives_a_runnable_program() {
    let entries =
        [ReadOnlyDir("lib/"), File("lib/real", SCRIPT), ReadOnlyDir("bin/"), Link("bin/agent", "../lib/real")];
    for format in FORMATS {
        let room = Room::new();
        let installed = room.install(&binary("1.0", &serve_file(format(&entries)))).unwrap();
        let path = Path::new(&installed.command[0]);
        assert_eq!((program(&installed), mode(path), mode(path.parent().unwrap())), (SCRIPT.into(), 0o744, 0o755));
    }
    assert_eq!(program(&Room::new().install(&binary("1.0", &serve_file(SCRIPT))).unwrap()), SCRIPT);
}

#[test]
fn no_entry_reaches_outside() {
    let room = Room::new();
    let outside = room.root.path().join("outside");
    let kept = outside.join("kept");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(&kept, "mine").unwrap();
    // Modes that taming would change.
    for path in [&outside, &kept] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    }
    let state = || {
        let count = std::fs::read_dir(&outside).unwrap().count();
        (count, std::fs::read_to_string(&kept).unwrap(), mode(&kept), mode(&outside))
    };
    let (before, outside, kept) = (state(), outside.to_str().unwrap(), kept.to_str().unwrap());
    let cases: [&[Entry]; 9] = [
        &[AGENT, File("../../../../outside/kept", "theirs")],
        &[AGENT, File(kept, "theirs")],
        &[AGENT, Link("door", outside)],
        &[AGENT, Link("door", outside), File("door/new", "theirs")],
        &[AGENT, Link("door", outside), ReadOnlyDir("door/")],
        &[AGENT, Link("door", "../../../../outside"), File("door/kept", "theirs")],
        &[AGENT, Link("bin/top", ".."), Link("door", "bin/top/..")],
        &[Link("bin/agent", kept)],
        &[HardLink("bin/agent", kept)],
    ];
    for (number, entries) in cases.into_iter().enumerate() {
        for format in FORMATS {
            let outcome = room.install(&binary("1.0", &serve_file(format(entries))));
            assert!(outcome.is_err_and(|error| error.starts_with("cannot unpack")), "case {number}");
            assert_eq!((state(), room.releases()), (before.clone(), vec![]), "case {number}");
        }
    }
}

#[test]
fn a_link_to_nothing_is_left_out() {
    let room = Room::new();
    let installed =
        room.install(&binary("1.0", &serve_file(tar_gz(&[AGENT, Link("bin/gone", "../../gone")])))).unwrap();
    assert!(!Path::new(&installed.command[0]).with_file_name("gone").is_symlink());
}

#[test]
fn content_is_limited_whatever_size_it_claims() {
    let mut room = Room::new();
    room.host.max_unpacked_bytes = 1 << 20;
    let filler = "0".repeat(0x10_1234);
    let entries = [AGENT, File("filler", &filler)];
    for format in [zip, tar_gz] {
        assert_fails(room.install(&binary("1.0", &serve_file(format(&entries)))), "over the limit of 1 MiB");
    }
    let mut lying = zip(&entries);
    while let Some(at) = lying.windows(4).position(|bytes| bytes == 0x10_1234_u32.to_le_bytes()) {
        lying[at + 2] = 0;
    }
    assert_fails(room.install(&binary("1.0", &serve_file(lying))), "cannot unpack");
}

#[test]
fn a_download_without_the_program_is_refused() {
    let room = Room::new();
    let install = |body: Vec<u8>| room.install(&binary("1.0", &serve_file(body)));
    for format in FORMATS {
        assert_fails(install(format(&[File("agent", SCRIPT)])), r#"holds no program "bin/agent""#);
        let whole = format(&[AGENT]);
        assert_fails(install(whole[..whole.len() / 3].to_vec()), "cannot unpack");
    }
    for body in ["<html>Please sign in</html>", ""] {
        assert_fails(install(body.into()), "it is not a zip, a tar.gz, a tar.bz2 or an executable");
    }
}
