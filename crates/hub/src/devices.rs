//! Devices and their tokens. The log has only a digest of each token, and no code for pairing leaves memory.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use segue_model::{
    Access, Actor, Credential, Device, Error, ErrorKind, Event, HOME_STREAM, Millis, Offer, Pairing, Result,
    Subscription,
};
use sha2::{Digest, Sha256};

use crate::{Hub, NOTHING, Peer, lock, now, random_id};

const CODE_LIFE: Millis = 5 * 60_000;
const CODE_SYMBOLS: &[u8; 32] = b"ABCDEFGHJKMNPQRSTVWXYZ0123456789";
const CODE_LENGTH: usize = 10;
/// So many wrong codes void all that are open.
const MAX_GUESSES: u32 = 10;
const MAX_OFFERS: usize = 16;
const MAX_DEVICES: usize = 1000;
const MAX_NAME_BYTES: usize = 100;
const MAX_ENDPOINT_BYTES: usize = 4096;

#[derive(Default)]
pub struct Offers(Mutex<(Vec<Offered>, u32)>);

struct Offered {
    digest: String,
    access: Access,
    expires: Millis,
}

fn digest(secret: &str) -> String {
    crate::bundles::hex(Sha256::new_with_prefix(secret))
}

/// Any other address would have this machine connect wherever a device likes.
fn is_of_a_browser(endpoint: &str) -> bool {
    const SERVICES: [&str; 4] =
        [".fcm.googleapis.com", ".push.apple.com", ".push.services.mozilla.com", ".notify.windows.com"];
    let host = format!(".{}", endpoint.split('/').nth(2).unwrap_or_default());
    host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        && SERVICES.iter().any(|service| host.ends_with(service))
}

fn secret(length: usize) -> Result<String> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(bytes.iter().map(|byte| CODE_SYMBOLS[usize::from(byte % 32)] as char).collect())
}

pub fn named<'a>(devices: &'a [Device], wanted: &str) -> Result<&'a Device> {
    let found = devices.iter().find(|device| device.id == wanted || device.name == wanted);
    found.ok_or_else(|| Error::not_found(format!("there is no device `{wanted}`")).hint("`segue devices` lists them."))
}

impl Hub {
    pub fn authenticate(&self, token: &str) -> Result<Device> {
        Ok(self.with_push(self.store.device_with(&digest(token))?.ok_or_else(Device::unknown)?))
    }

    /// Fails once the device that a long request came from has been revoked.
    pub fn check_standing(&self, peer: &Peer) -> Result<()> {
        match peer.device() {
            Some(own) if self.store.devices()?.iter().all(|device| device.id != own.id) => Err(Device::unknown()),
            _ => Ok(()),
        }
    }

    /// The oldest come first.
    pub fn devices(&self) -> Result<Vec<Device>> {
        Ok(self.store.devices()?.into_iter().map(|device| self.with_push(device)).collect())
    }

    fn with_push(&self, device: Device) -> Device {
        Device { push: self.home.subscription_file(&device.id).exists(), ..device }
    }

    pub(crate) fn add_device(&self, name: &str, access: Access) -> Result<Credential> {
        let (name, others) = (name.trim(), self.store.devices()?);
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(Error::usage(format!("a device's name is one line of 1 to {MAX_NAME_BYTES} bytes")));
        }
        if others.len() >= MAX_DEVICES {
            return Err(Error::usage(format!("there are {MAX_DEVICES} devices, which is the limit")));
        }
        let names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name} {number}")));
        let name =
            names.take(MAX_DEVICES + 1).find(|name| others.iter().all(|other| other.name != *name)).unwrap_or_default();
        let (device, token) = (
            Device { id: random_id(6), name, access, added: now(), push: false },
            format!("segue_{}", secret(48)?.to_lowercase()),
        );
        self.record(
            HOME_STREAM,
            Actor::User,
            Event::DeviceAdded { device: device.clone().into(), digest: digest(&token) },
            None,
        )?;
        Ok(Credential { device, token })
    }

    pub(crate) fn remove_device(&self, command: &str, wanted: &str) -> Result<String> {
        let id = named(&self.store.devices()?, wanted)?.id.clone();
        let _ = std::fs::remove_file(self.home.subscription_file(&id));
        // It may have made some of them.
        lock(&self.offers.0).0.clear();
        self.record(HOME_STREAM, Actor::User, Event::DeviceRemoved { id }, Some((command, NOTHING)))
            .map(|()| NOTHING.into())
    }

    pub(crate) fn offer_pairing(self: &Arc<Self>, access: Access) -> Result<Offer> {
        let (code, expires) = (secret(CODE_LENGTH)?, now() + CODE_LIFE);
        let (offers, guesses) = &mut *lock(&self.offers.0);
        offers.drain(..offers.len().saturating_sub(MAX_OFFERS - 1));
        offers.push(Offered { digest: digest(&code), access, expires });
        *guesses = 0;
        let (hub, errand) = (self.clone(), self.errand());
        tokio::spawn(async move {
            let _ = (tokio::time::timeout(Duration::from_millis(CODE_LIFE), hub.halted()).await, errand);
        });
        Ok(Offer { code: format!("{}-{}", &code[..CODE_LENGTH / 2], &code[CODE_LENGTH / 2..]), expires })
    }

    pub(crate) fn pair(&self, Pairing { code, name }: &Pairing) -> Result<Credential> {
        let typed: String = code
            .to_uppercase()
            .replace('O', "0")
            .replace(['I', 'L'], "1")
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .collect();
        let (offers, guesses) = &mut *lock(&self.offers.0);
        offers.retain(|offer| offer.expires > now());
        let Some(at) = offers.iter().position(|offer| offer.digest == digest(&typed)) else {
            *guesses = guesses.saturating_add(1);
            offers.retain(|_| *guesses < MAX_GUESSES);
            let why = if *guesses < MAX_GUESSES {
                "that code is wrong, used or too old"
            } else {
                "too many wrong codes were tried, so every code is void"
            };
            return Err(Error::new(ErrorKind::Unauthorized, why).hint("Get a new one with `segue pair` or `segue ui`."));
        };
        self.add_device(name, offers[at].access).inspect(|_| drop(offers.remove(at)))
    }

    /// It holds secrets, so it is a file and no event.
    pub(crate) fn subscribe(&self, peer: &Peer, subscription: Option<Subscription>) -> Result<String> {
        let file = self
            .home
            .subscription_file(&peer.device().ok_or_else(|| Error::usage("only a device can take push messages"))?.id);
        let written = match subscription {
            Some(Subscription { endpoint, .. }) if !endpoint.starts_with("https://") => {
                return Err(Error::usage("a push service is reached by https"));
            }
            Some(Subscription { endpoint, .. }) if peer.may_control().is_err() && !is_of_a_browser(&endpoint) => {
                return Err(Error::new(
                    ErrorKind::Forbidden,
                    "a device that may only view must use a browser's own push service",
                ));
            }
            Some(subscription) => match serde_json::to_vec(&subscription)? {
                json if json.len() > MAX_ENDPOINT_BYTES => {
                    return Err(Error::usage(format!("a subscription has up to {MAX_ENDPOINT_BYTES} bytes")));
                }
                json => std::fs::create_dir_all(self.home.push_dir()).and_then(|()| std::fs::write(&file, json)),
            },
            None if file.exists() => std::fs::remove_file(&file),
            None => Ok(()),
        };
        written.map(|()| NOTHING.into()).map_err(|error| Error::file("write", &file, error))
    }
}
