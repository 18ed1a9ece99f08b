//! Tells whether a directory may have changed, without looking at each of its files.

pub use system::Watch;

#[cfg(target_os = "linux")]
mod system {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    pub struct Watch(std::os::fd::OwnedFd);

    impl Watch {
        pub fn of(dir: &std::path::Path) -> Option<Self> {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let changes =
                WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            inotify::add_watch(&events, dir, changes).ok().map(|_| Self(events))
        }

        pub fn is_quiet(&self) -> bool {
            rustix::io::ioctl_fionread(&self.0) == Ok(0)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub enum Watch {}

    impl Watch {
        pub fn of(_: &std::path::Path) -> Option<Self> {
            None
        }

        pub fn is_quiet(&self) -> bool {
            false
        }
    }
}
