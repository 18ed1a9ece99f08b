use segue_client::Client;
use segue_model::Result;

use crate::args::Daemon;
use crate::{stdio, view};

pub async fn daemon(mut client: Client, command: Option<Daemon>, json: bool) -> Result<()> {
    match command.unwrap_or(Daemon::Status) {
        Daemon::Status => {}
        Daemon::Stop if !json => return client.stop().await,
        Daemon::Stop => client.stop().await?,
        Daemon::Restart => client.restart().await?,
    }
    let status = client.status().await?;
    if json {
        return stdio::json(&status);
    }
    stdio::out(match status.pid.zip(status.version) {
        Some((pid, version)) => {
            format!("running: pid {pid}, version {version}, {}\n", view::count(status.threads, "live thread"))
        }
        None => "not running\n".into(),
    })
}
