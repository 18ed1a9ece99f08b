//! One directory of entries, kept in step with its files.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use segue_model::{Error, Memory, Result, Scope};
use segue_rank::{Index, Terms};

use crate::watch::Watch;
use crate::{USER_PREFIX, file};

const MAX_ENTRIES: usize = 200_000;
/// Fewer files are quick to look at, which also works where changes come over a network.
const WATCHED_FROM: usize = 200;
const ENDINGS: [&str; 3] = ["md", "markdown", "txt"];

type Stamp = [i64; 4];

fn stamp(status: &Metadata) -> Stamp {
    [status.ino() as i64, status.size() as i64, status.ctime(), status.ctime_nsec()]
}

pub struct Entry {
    pub memory: Memory,
    /// Of what a session is told about it.
    pub digest: u32,
    stamp: Stamp,
    terms: Terms,
}

pub struct Shelf {
    scope: Scope,
    dir: PathBuf,
    /// In the order of their ids.
    pub entries: Vec<Entry>,
    pub problems: Vec<String>,
    index: Index,
    watch: Option<(Stamp, Watch)>,
}

impl Shelf {
    pub fn new(scope: Scope, dir: PathBuf) -> Self {
        Self { scope, dir, entries: vec![], problems: vec![], index: Index::default(), watch: None }
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by(|entry| entry.memory.id.as_str().cmp(id)).ok()?)
    }

    pub fn best(&self, query: &Terms, limit: usize) -> impl Iterator<Item = (&Entry, f32)> + use<'_> {
        self.index.best(query, limit).into_iter().map(|(at, score)| (&self.entries[at], score))
    }

    fn id_of(&self, name: &str) -> String {
        [if self.scope == Scope::User { USER_PREFIX } else { "" }, name].concat()
    }

    /// A repository's link could lead to any of the user's files.
    fn is_diverted(&self) -> bool {
        self.scope == Scope::Project && self.dir.ancestors().take(2).any(Path::is_symlink)
    }

    pub fn refresh(&mut self) {
        let status = self.dir.metadata().ok().map(|status| stamp(&status));
        if self.watch.as_ref().is_some_and(|(then, watch)| Some(*then) == status && watch.is_quiet()) {
            return;
        }
        self.problems.clear();
        let listing = match status.map(|_| self.dir.read_dir()) {
            Some(Ok(_)) if self.is_diverted() => Err("it is a link, which a project's memory cannot be".to_owned()),
            Some(Ok(listing)) => Ok(listing.flatten().take(MAX_ENTRIES).collect()),
            Some(Err(error)) => Err(error.to_string()),
            None => Ok(vec![]),
        };
        let files = listing.unwrap_or_else(|why| {
            self.problems.push(format!("{} was left out: {why}.", self.dir.display()));
            vec![]
        });
        if files.len() == MAX_ENTRIES {
            self.problems
                .push(format!("Only {MAX_ENTRIES} files of {} are read, which is the limit.", self.dir.display()));
        }
        // From before the files are looked at, so that no change falls in between.
        self.watch =
            status.filter(|_| files.len() >= WATCHED_FROM).and_then(|status| Some((status, Watch::of(&self.dir)?)));
        let mut known: HashMap<_, _> = self.entries.drain(..).map(|entry| (entry.memory.file.clone(), entry)).collect();
        let mut has_changed = false;
        for found in files {
            let path = found.path();
            let is_text =
                path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)));
            if !(is_text || found.file_type().is_ok_and(|kind| kind.is_dir()))
                || found.file_name().as_encoded_bytes().starts_with(b".")
            {
                continue;
            }
            let status = if self.scope == Scope::User { path.metadata() } else { found.metadata() };
            let entry = status.map_err(|error| error.to_string()).and_then(|status| {
                let same = known.get(&path).is_some_and(|entry| entry.stamp == stamp(&status));
                has_changed |= !same;
                same.then(|| known.remove(&path)).flatten().map_or_else(|| self.read(&path, &status), Ok)
            });
            match entry {
                Ok(entry) => self.entries.extend((!entry.memory.text.is_empty()).then_some(entry)),
                Err(why) => self.problems.push(format!("{} was left out: {why}.", path.display())),
            }
        }
        self.entries
            .sort_by(|one, other| (&one.memory.id, &one.memory.file).cmp(&(&other.memory.id, &other.memory.file)));
        self.entries.dedup_by(|later, first| {
            let clash = later.memory.id == first.memory.id;
            self.problems.extend(
                clash.then(|| format!("{} was left out: another file has its name.", later.memory.file.display())),
            );
            clash
        });
        if has_changed || !known.is_empty() {
            self.arrange();
        }
    }

    fn read(&self, path: &Path, status: &Metadata) -> Result<Entry, String> {
        if !status.is_file() || status.len() > file::MAX_FILE_BYTES {
            return Err(format!("it is not a plain file of at most {} KiB", file::MAX_FILE_BYTES >> 10));
        }
        let (written, name) =
            (file::read(path)?, path.file_stem().and_then(|name| name.to_str()).ok_or("its name is not UTF-8")?);
        let replaced =
            written.supersedes.iter().map(|id| self.id_of(id.trim_start_matches(USER_PREFIX).trim_end_matches(".md")));
        let memory = Memory {
            id: self.id_of(name),
            scope: self.scope,
            kind: written.kind,
            pinned: written.is_pinned(),
            supersedes: replaced.collect(),
            superseded_by: None,
            thread: written.thread,
            text: written.text,
            file: path.to_owned(),
            updated: (status.mtime() * 1000 + status.mtime_nsec() / 1_000_000).max(0) as u64,
        };
        let digest = twox_hash::XxHash3_64::oneshot(format!("{}{}", memory.kind, memory.text).as_bytes()) as u32;
        let is_own_name = !name.starts_with(&file::name_for(&memory.text));
        let terms = Terms::of(&format!("{} {}", memory.text, if is_own_name { name } else { "" }));
        Ok(Entry { memory, digest, stamp: stamp(status), terms })
    }

    /// Works out which entries are superseded, and indexes the rest.
    fn arrange(&mut self) {
        let claims = self.entries.iter().map(|entry| &entry.memory);
        let claims = claims.flat_map(|newer| {
            newer.supersedes.iter().filter(|id| **id != newer.id).map(|id| (id.clone(), newer.id.clone()))
        });
        let (mut successors, nothing) = (claims.collect::<HashMap<_, _>>(), Terms::default());
        self.entries.iter_mut().for_each(|entry| entry.memory.superseded_by = successors.remove(&entry.memory.id));
        self.index = Index::new(
            self.entries.iter().map(|entry| if entry.memory.superseded_by.is_some() { &nothing } else { &entry.terms }),
        );
    }

    /// Writes a new file under this name, or the next that is free, and returns its id.
    pub fn create(&self, name: &str, content: &str) -> Result<String> {
        if self.is_diverted() {
            return Err(Error::usage(format!("{} is a link, which a project's memory cannot be", self.dir.display())));
        }
        let failed = |error| Error::file("write in", &self.dir, error);
        let mut draft =
            std::fs::create_dir_all(&self.dir).and_then(|()| file::draft(&self.dir, content)).map_err(failed)?;
        // A name that is still said to be superseded would hide the new entry.
        let is_free = |id: &String| {
            self.get(id).is_none() && !self.entries.iter().any(|entry| entry.memory.supersedes.contains(id))
        };
        let names = (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}-{number}") });
        for name in names.filter(|name| is_free(&self.id_of(name))) {
            match draft.persist_noclobber(self.dir.join(format!("{name}.md"))) {
                Ok(_) => return Ok(self.id_of(&name)),
                Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => draft = failure.file,
                Err(failure) => return Err(failed(failure.error)),
            }
        }
        Err(Error::internal("no name is free"))
    }
}
