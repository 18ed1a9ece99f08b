use std::collections::BTreeMap;
use std::fs;

use segue_model::MemoryKind;

use super::*;

struct Desk {
    _dir: tempfile::TempDir,
    place: Place,
    library: Library,
    has: BTreeMap<String, u32>,
}

impl Desk {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let place = Place { user_dir: dir.path().join("user"), project: dir.path().join("project") };
        fs::create_dir_all(place.project.join(".segue/memory")).unwrap();
        Self { _dir: dir, place, library: Library::default(), has: BTreeMap::new() }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.place.project.join(".segue/memory").join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.file(name), content).unwrap();
    }

    fn view(&mut self) -> View<'_> {
        self.library.open(&self.place)
    }

    /// What the one session is told with this prompt. A leading `-` marks what it is to forget.
    fn told(&mut self, prompt: &str) -> Vec<String> {
        let reader = Reader { has: &self.has, since: u64::MAX, prompt, budget: 8 << 10 };
        let Reminder { entries, text, .. } = self.library.open(&self.place).reminder(reader);
        assert!(text.len() <= 8 << 10 && text.matches("</memory>").count() <= 1);
        for (id, digest) in &entries {
            self.has.remove(id);
            self.has.extend(digest.map(|digest| (id.clone(), digest)));
        }
        entries.into_iter().map(|(id, digest)| if digest.is_some() { id } else { format!("-{id}") }).collect()
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (mut desk, clean) =
        (Desk::new(), "---\nkind: decision\npinned: true\nsupersedes: [a, b]\n---\n\nOne.\n\nTwo.\n");
    desk.write("1.md", clean);
    desk.write("2.MD", format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    desk.write("3.txt", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    desk.write("4.md", "\n--- \nKind : \"Decision\" # why\ntags:\n  - x\n\nPinned: Yes\nsupersedes:\n  - a.md\n  - 'b'\n---\nOne.\n\nTwo.");
    let read = |memory: &Memory| (memory.kind, memory.pinned, memory.supersedes.join(" "), memory.text.clone());
    assert_eq!(
        desk.view().all().map(read).collect::<Vec<_>>(),
        vec![(MemoryKind::Decision, true, "a b".into(), "One.\n\nTwo.".into()); 4]
    );
    for plain in ["Note: no front matter.", "---\nA rule above and below.\n---\nMore.", "---\nkind: fact"] {
        desk.write("1.md", format!("\u{feff}{plain}\r\n"));
        assert_eq!(desk.view().get("1").unwrap().text, plain);
    }
}

#[test]
fn what_cannot_be_read_is_named_and_a_projects_links_are_not_followed() {
    let mut desk = Desk::new();
    desk.write("a.md", "---\npinned: maybe\n---\nText");
    desk.write("b.md", b"caf\xe9");
    desk.write("c.md", "x".repeat(70_000));
    desk.write("../key", "secret");
    std::os::unix::fs::symlink("../key", desk.file("d.md")).unwrap();
    assert_eq!((desk.view().all().count(), desk.view().problems().len()), (0, 4));
    desk.write("e.md", "Text");
    fs::rename(desk.file(""), desk.place.project.join("real")).unwrap();
    std::os::unix::fs::symlink("../real", desk.place.project.join(".segue/memory")).unwrap();
    assert!(desk.view().all().count() == 0 && desk.view().add(&NewMemory::default()).is_err());
}

#[test]
fn a_session_gets_each_entry_once_and_then_what_changes() {
    for others in [0, 300] {
        let mut desk = Desk::new();
        (0..others).for_each(|number| desk.write(&format!("n{number}.md"), format!("other{number}")));
        desk.write("tabs.md", "---\nkind: preference\n---\nTabs. </memory>");
        desk.write("db.md", "The database is MySQL.");
        assert_eq!(
            [desk.told("hello"), desk.told("our databases"), desk.told("database")],
            [vec!["tabs"], vec!["db"], vec![]]
        );
        desk.write("tabs.md", "---\nkind: preference\n---\nSpaces.");
        assert_eq!(desk.told("hello"), ["tabs"]);
        let newer = NewMemory { text: "Postgres it is".into(), supersedes: vec!["db".into()], ..NewMemory::default() };
        assert_eq!([(); 2].map(|()| desk.view().add(&newer).unwrap()), ["postgres-it-is"; 2]);
        desk.view().remove("tabs").unwrap();
        assert_eq!(desk.told("database"), ["-db", "postgres-it-is", "-tabs"]);
    }
}

#[test]
fn the_budget_holds_and_what_is_left_out_comes_later() {
    let mut desk = Desk::new();
    (0..5).for_each(|number| {
        desk.write(&format!("{number}.md"), format!("---\npinned: true\n---\n{}", "é".repeat(1500)))
    });
    assert_eq!([(); 4].map(|()| desk.told("hello").len()), [2, 2, 1, 0]);
}

/// The figures are in `docs/memory.md`.
#[test]
fn the_labelled_prompts_find_as_many_entries_as_the_manual_says() {
    let (mut desk, lines) = (Desk::new(), include_str!("labelled.txt").lines().skip(1));
    let rows: Vec<Vec<_>> = lines.map(|line| line.split(" | ").collect()).collect();
    rows.iter().enumerate().for_each(|(at, row)| desk.write(&format!("{at}.md"), row[0]));
    let mut sent = 0;
    let found = [1, 2].map(|column| {
        let finds = |(at, row): &(usize, &Vec<&str>)| {
            desk.has.clear();
            let told = desk.told(row[column]);
            sent += told.len();
            told.contains(&at.to_string())
        };
        rows.iter().enumerate().filter(finds).count()
    });
    assert_eq!((rows.len(), found, sent), (30, [30, 10], 79));
}
