//! The listeners, and the devices that may use them.

use std::net::SocketAddr;

use anstyle::{Ansi256Color, Style};
use segue_client::Client;
use segue_model::{Access, Command, Credential, Error, Invitation, Result};
use segue_web::{Listener, Listening, Options};

use super::attention;
use super::mcp::until_signalled;
use crate::args::devices::{Devices, Listen};
use crate::view::{self, Paint};
use crate::{context, stdio};

const HERE: ([u8; 4], u16) = ([127, 0, 0, 1], 7348);
const EVERYWHERE: ([u8; 4], u16) = ([0, 0, 0, 0], 7349);

fn access(view: bool) -> Access {
    if view { Access::View } else { Access::Control }
}

fn options(args: &Listen) -> Options {
    Options { certificate: args.cert.clone().zip(args.key.clone()), url: args.url.clone() }
}

async fn bind(client: &Client, args: Listen, usual: SocketAddr) -> Result<Listener> {
    Listener::bind(client.twin(), context::caller()?, args.listen.unwrap_or(usual), options(&args)).await
}

/// One that is running serves as well, unless the flags ask for something of their own.
async fn find_or_bind(
    client: &Client,
    args: Listen,
    usual: SocketAddr,
    suits: fn(&Listening) -> bool,
) -> Result<(Listening, Option<Listener>)> {
    let (wanted, all) = (options(&args), Listening::all(client.home()));
    let has_flags = |running: &Listening| wanted == Options::default() || wanted == running.options;
    let is_meant =
        |running: &&Listening| args.listen.map_or(has_flags(running) && suits(running), |own| own == running.address);
    let is_in_the_way = |running: &&Listening| running.address == args.listen.unwrap_or(usual);
    match all.iter().find(is_meant).or(all.iter().find(is_in_the_way)) {
        Some(running) if has_flags(running) => Ok((running.clone(), None)),
        Some(running) => Err(Error::usage(format!("the listener on {} has another --url or --cert", running.address))
            .hint("End it with Ctrl-C and run this again, or choose another address with --listen.")),
        None => bind(client, args, usual).await.map(|listener| (listener.listening.clone(), Some(listener))),
    }
}

async fn stay(listener: Option<Listener>) -> Result<u8> {
    let Some(listener) = listener else { return Ok(0) };
    listener
        .listening
        .fingerprint
        .iter()
        .for_each(|digest| view::tell(&format!("Its certificate's SHA-256 is {digest}.")));
    view::tell(&format!("Listening on {}. Ctrl-C ends that, and the work goes on.", listener.listening.address));
    let serving = async {
        listener.serve().await;
        Ok(0)
    };
    until_signalled(serving).await.map(|_| 0)
}

pub async fn serve(client: Client, args: Listen) -> Result<u8> {
    let listener = bind(&client, args, HERE.into()).await?;
    stdio::out(format!("{}\n", listener.listening.local_url))?;
    view::tell("`segue ui` opens it in a browser, and `segue devices add NAME` gives a program a token.");
    stay(Some(listener)).await
}

async fn invite(client: &mut Client, access: Access, site: &str) -> Result<Invitation> {
    Ok(segue_web::invitation(client.command(Command::OfferPairing { access }).await?, Some(site)))
}

pub async fn ui(mut client: Client, args: Listen, no_open: bool) -> Result<u8> {
    let (listening, listener) =
        find_or_bind(&client, args, HERE.into(), |running| running.local_url.starts_with("http:")).await?;
    let url = invite(&mut client, Access::Control, &listening.local_url).await?.url.unwrap_or_default();
    stdio::out(format!("{url}\n"))?;
    if no_open || open::that_detached(&url).is_err() {
        view::tell("Open that in a browser. Its code works once, for five minutes.");
    }
    stay(listener).await
}

pub async fn pair(mut client: Client, args: Listen, view_only: bool, json: bool) -> Result<u8> {
    // Behind a proxy, nothing else need reach it.
    let usual = if args.url.is_some() && args.cert.is_none() { HERE } else { EVERYWHERE };
    let (listening, listener) =
        find_or_bind(&client, args, usual.into(), |running| running.remote_url.is_some()).await?;
    let unreachable = || {
        Error::usage("no phone can reach that address")
            .hint("Listen on a network with --listen, or name a proxy with --url.")
    };
    let site = listening
        .remote_url
        .or((!listening.address.ip().is_loopback()).then_some(listening.local_url))
        .ok_or_else(unreachable)?;
    let invitation = invite(&mut client, access(view_only), &site).await?;
    if json {
        let mut shown = serde_json::json!(invitation);
        shown["fingerprint"] = listening.fingerprint.into();
        stdio::out(format!("{shown}\n"))?;
        return stay(listener).await;
    }
    // Dark on light whatever the terminal's own colours, since not every camera reads it the other way round.
    let (paint, paper) = (
        Paint::of(std::io::stdout()),
        Style::new().fg_color(Some(Ansi256Color(16).into())).bg_color(Some(Ansi256Color(231).into())),
    );
    let code: String = segue_web::qr_lines(&invitation.qr).iter().map(|line| paint.with(paper, line) + "\n").collect();
    let url = invitation.url.unwrap_or_default();
    stdio::out(format!("{code}\n{url}\n"))?;
    view::tell(&format!(
        "Scan that, or type the code {}. It works once, for five minutes, to {}.",
        invitation.offer.code,
        access(view_only)
    ));
    let pin = listening
        .fingerprint
        .iter()
        .map(|digest| format!(" --fingerprint {}", digest.replace(':', "")))
        .collect::<String>();
    view::tell(&format!("On another computer, run: segue hosts add {} '{url}'{pin}", context::machine_name()));
    if listening.fingerprint.is_some() {
        view::tell(
            "The certificate is Segue's own, so the phone will warn of it. Installing the app and push messages need one that \
             the phone trusts: give yours with --cert and --key, or use a reverse proxy or Tailscale with --url.",
        );
    }
    stay(listener).await
}

pub async fn devices(mut client: Client, command: Option<Devices>, json: bool) -> Result<()> {
    match command {
        None => attention::devices(client, json).await,
        Some(Devices::Pin { device }) => attention::pin(client, Some(device)).await,
        Some(Devices::Unpin) => attention::pin(client, None).await,
        Some(Devices::Why) => attention::why(client, json).await,
        Some(Devices::Add { name, view }) => {
            match client.command::<Credential>(Command::AddDevice { name, access: access(view) }).await? {
                credential if json => stdio::json(&credential),
                Credential { device, token } => {
                    view::tell(&format!(
                        "This is the token of {}, which is shown this once. Send it as: Authorization: Bearer TOKEN",
                        device.name
                    ));
                    stdio::out(token + "\n")
                }
            }
        }
        Some(Devices::Rm { device }) => {
            client.command::<()>(Command::RemoveDevice { device: device.clone() }).await?;
            view::tell(&format!("Revoked {device}."));
            Ok(())
        }
    }
}
