//! Users' names. The user database may be on the network, so one thread asks it, and its answers are remembered.

use crate::Moment;
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::time::Duration;

/// How long a caller waits. A local database is much faster, and a later answer is still cached for the next caller.
const TIMEOUT: Duration = Duration::from_millis(100);
const MAX_AGE: Duration = Duration::from_secs(600);
const MAX_NAMES: usize = 4096;

struct NameCache {
    known: BTreeMap<u32, (String, Moment)>,
    /// When the look-up that is under way began.
    look_up_started: Option<Moment>,
}

static NAMES: Mutex<NameCache> = Mutex::new(NameCache { known: BTreeMap::new(), look_up_started: None });
static ANSWERED: Condvar = Condvar::new();

/// The user's name, or else their number.
pub fn name_of(uid: u32) -> String {
    let mut names = NAMES.lock();
    let is_fresh = |names: &NameCache| names.known.get(&uid).is_some_and(|(_, at)| Moment::now().since(*at) < MAX_AGE);
    while !is_fresh(&names) {
        if names.look_up_started.is_none() {
            let thread = std::thread::Builder::new().name("users".into()).spawn(move || look_up(uid));
            names.look_up_started = thread.is_ok().then(Moment::now);
        }
        // The time is counted from the start of the look-up, so one that hangs delays only the first caller.
        let time_left = names.look_up_started.map_or(Duration::ZERO, |since| (since + TIMEOUT).since(Moment::now()));
        if time_left.is_zero() || ANSWERED.wait_for(&mut names, time_left).timed_out() {
            break;
        }
    }
    names.known.get(&uid).map_or_else(|| uid.to_string(), |(name, _)| name.clone())
}

fn look_up(uid: u32) {
    let name = uzers::get_user_by_uid(uid).map_or(uid.to_string(), |user| user.name().to_string_lossy().into_owned());
    let mut names = NAMES.lock();
    if names.known.len() >= MAX_NAMES {
        names.known.clear();
    }
    names.known.insert(uid, (name, Moment::now()));
    names.look_up_started = None;
    ANSWERED.notify_all();
}
