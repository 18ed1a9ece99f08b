//! `hosts` and `move`.

use std::path::{Path, PathBuf};

use segue_client::{Client, Host};
use segue_model::{
    Access, Arriving, Bearings, Berth, Caller, Command, Departing, Departure, Error, ErrorKind, Manifest, Pairing,
    Result, ThreadInfo,
};
use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::args::machines::{Hosts, Move};
use crate::hosts::{self, HERE, TOKEN_VARIABLE};
use crate::{context, stdio, view};

pub async fn hosts(command: Option<Hosts>, json: bool) -> Result<()> {
    let mut all = hosts::all()?;
    match command {
        None if json => stdio::json(&Vec::from_iter(
            all.iter().map(|host| json!({"name": host.name, "url": host.url, "fingerprint": host.fingerprint})),
        )),
        None => view::table(
            ["HOST", "ADDRESS"],
            all.into_iter().map(|host| [host.name, host.url]).collect(),
            "No host yet. Run `segue pair` on the other machine.",
        ),
        Some(Hosts::Rm { name }) => {
            all.extract_if(.., |host| host.name.eq_ignore_ascii_case(&name))
                .next()
                .ok_or_else(|| hosts::unknown(&name))?;
            hosts::save(&all).map(|()| {
                view::tell(&format!("Forgot {name}. Its token works until `segue devices rm` revokes it there."))
            })
        }
        Some(Hosts::Add { name, link, fingerprint }) => {
            if name.is_empty()
                || name.eq_ignore_ascii_case(HERE)
                || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
            {
                return Err(Error::usage(format!(
                    "a host's name has letters, digits, `-`, `_` and `.`, and is not `{HERE}`"
                )));
            }
            let (url, code) =
                link.trim().split_once("#pair=").map_or((link.trim(), None), |(url, code)| (url, Some(code)));
            let mut host = Host { name, url: url.trim_end_matches('/').into(), token: String::new(), fingerprint };
            host.token = match (code, std::env::var(TOKEN_VARIABLE)) {
                (Some(code), _) => {
                    hosts::client_of(host.clone())?
                        .pair(&Pairing { code: code.into(), name: context::machine_name() })
                        .await?
                        .token
                }
                (None, Ok(token)) => token,
                (None, Err(_)) => {
                    let error = Error::usage(format!("that link has no code, and {TOKEN_VARIABLE} is not set"));
                    return Err(error.hint("Run `segue pair` there, and quote the whole link."));
                }
            };
            let access = hosts::client_of(host.clone())?.about().await?.device.access;
            let said = format!("Paired with {0}, to {access} it. Try: segue --host {0} threads", host.name);
            all.retain(|other| !other.name.eq_ignore_ascii_case(&host.name));
            all.push(host);
            hosts::save(&all).map(|()| view::tell(&said))
        }
    }
}

struct Ends {
    source: Client,
    target: Client,
    thread: String,
    /// The target, as the user names it.
    host: String,
    /// For a target that is this machine. A listener has its own.
    caller: Caller,
}

impl Ends {
    async fn depart<T: DeserializeOwned>(&mut self, step: Departing) -> Result<T> {
        self.source.command(Command::Depart { thread: self.thread.clone(), step, env: context::environment() }).await
    }

    async fn arrive<T: DeserializeOwned>(&mut self, step: Arriving) -> Result<T> {
        let arrived = self.target.command(Command::Arrive { step, caller: self.caller.clone() }).await;
        arrived.map_err(|error| {
            if error.kind == ErrorKind::Unavailable {
                error
            } else {
                Error { message: format!("on {}: {error}", self.host), ..error }
            }
        })
    }

    /// Has the source act on what the target says of a move, and returns the thread's id there if it has arrived.
    async fn settle(&mut self, transfer: &str, refuse: bool) -> Result<Option<String>> {
        let there: Option<String> = self.arrive(Arriving::Inquire { transfer: transfer.into(), refuse }).await?;
        if there.is_some() || refuse {
            self.depart::<()>(Departing::Conclude { transfer: transfer.into(), there: there.clone() }).await?;
        }
        Ok(there)
    }

    async fn carry(&mut self, Berth { dir, known }: Berth, name: Option<String>) -> Result<()> {
        let scratch = || NamedTempFile::new().map_err(|error| Error::file("write in", &std::env::temp_dir(), error));
        let files = [scratch()?, scratch()?];
        let [log, git] = share(&mut self.source, &files).await?;
        let manifest: Manifest = self.depart(Departing::Pack { known, log: log.clone(), git: git.clone() }).await?;
        for (shared, file) in [log, git].iter().zip(&files) {
            self.source.collect(shared, file.path()).await?;
            self.source.unshare(shared).await;
        }
        match &manifest.files {
            None => view::tell("It works outside git, so its files stay here."),
            Some(files) if !files.left_behind.is_empty() => {
                view::tell(&format!(
                    "These stay, as ignored, too large or repositories of their own: {}.",
                    segue_model::some_of(&files.left_behind)
                ));
            }
            Some(_) => {}
        }
        let [log, git] = share(&mut self.target, &files).await?;
        let taken = self
            .arrive::<ThreadInfo>(Arriving::Take {
                manifest: manifest.into(),
                dir,
                name,
                log: log.clone(),
                git: git.clone(),
            })
            .await;
        if !taken.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            self.target.unshare(&log).await;
            self.target.unshare(&git).await;
        }
        taken.map(drop)
    }
}

async fn share(client: &mut Client, [log, git]: &[NamedTempFile; 2]) -> Result<[PathBuf; 2]> {
    Ok([client.share(log.path()).await?, client.share(git.path()).await?])
}

async fn target_of(written: &str) -> Result<(Client, String, Caller, Option<PathBuf>)> {
    if let Some(dir) = written.strip_prefix(HERE).filter(|rest| rest.is_empty() || rest.starts_with(':')) {
        let dir = dir.get(1..).map(Path::new).map(context::absolute).transpose()?;
        return Ok((context::own_client()?, context::machine_name(), segue_client::surroundings::caller()?, dir));
    }
    let (client, about, dir) = hosts::reach(written).await?;
    let name = client.host().map(|host| host.name.clone()).unwrap_or_default();
    if about.device.access != Access::Control {
        return Err(Error::new(ErrorKind::Forbidden, format!("this machine may only view {name}")));
    }
    Ok((client, name, Caller::default(), dir))
}

pub async fn move_thread(mut source: Client, Move { mut words, name, abort, json }: Move) -> Result<()> {
    let written = words.pop().unwrap_or_default();
    let thread = context::thread(&mut source, words.pop()).await?;
    let (target, host, caller, dir) = target_of(&written).await?;
    let mut ends = Ends { source, target, thread: thread.id.clone(), host: host.clone(), caller };
    let home: String = ends.arrive(Arriving::Identify).await?;
    let begun = thread.departure.clone().filter(|departure| departure.home == home);
    let there = match &begun {
        Some(Departure { there: Some(there), .. }) => Some(there.clone()),
        Some(departure) => ends.settle(&departure.transfer, abort).await?,
        None if abort => return Err(Error::usage(format!("thread {} is not on its way to {host}", thread.id))),
        None => None,
    };
    let there = match there {
        Some(there) => there,
        None if abort => {
            view::tell(&format!("The move is called off, and thread {} goes on where it was.", thread.id));
            return Ok(());
        }
        None => {
            let (bearings, name): (Bearings, _) = (ends.depart(Departing::Describe).await?, name.or(thread.name));
            let berth = ends.arrive(Arriving::Survey { bearings, dir, name: name.clone() }).await?;
            let Departure { transfer, .. } = ends.depart(Departing::Freeze { host: host.clone(), home }).await?;
            let frozen = format!(
                "Thread {} is frozen. Run the same command again to finish the move, or with --abort to call it off.",
                thread.id
            );
            let failure = match ends.carry(berth, name).await {
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error.hint(frozen)),
                carried => carried.err(),
            };
            match (ends.settle(&transfer, true).await, failure) {
                (Ok(Some(there)), _) => there,
                (Ok(None), failure) => {
                    return Err(failure.unwrap_or_else(|| Error::internal("the move was called off meanwhile")));
                }
                (Err(error), failure) => return Err(failure.unwrap_or(error).hint(frozen)),
            }
        }
    };
    let arrived = ends.target.thread(&segue_model::ThreadRef { thread: Some(there), cwd: None }).await?;
    let (agent, path) = (&arrived.settings.agent, ends.caller.env.get("PATH").unwrap_or_default());
    if !ends.target.agents(path, &arrived.settings.cwd).await?.iter().any(|row| row.id == *agent && row.installed) {
        view::tell(&format!("{agent} is not installed on {host}. Name another agent with -a."));
    }
    if json.json {
        return stdio::json(&arrived);
    }
    let (id, place) = (&arrived.id, ends.target.host().map(|_| format!(" --host {host}")).unwrap_or_default());
    let landing = arrived
        .settings
        .worktree
        .as_ref()
        .map(|worktree| format!(" `segue{place} land {id}` merges its work into {}.", worktree.checkout.display()));
    view::tell(&format!(
        "It is on {host}, in {}. Go on with `segue{place} run -t {id}`.{}",
        arrived.settings.cwd.display(),
        landing.unwrap_or_default()
    ));
    stdio::out(format!("{}\n", view::inert(id)))
}
