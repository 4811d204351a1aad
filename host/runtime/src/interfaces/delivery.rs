//! `accelmon:plugin/delivery`.

use crate::bindings::delivery::{Host, News};

const MAX_EXTRA_REQUESTS: usize = 4;

/// What a sink has said through this interface, and the news that it may take.
#[derive(Default)]
pub struct DeliveryHost {
    pub push_only: bool,
    pub no_samples: bool,
    pub node_samples: bool,
    pub main_path: String,
    pub news: Option<News>,
    pub extra_requests: Vec<(String, Vec<u8>)>,
}

/// A guest chooses where under the operator's URL its bytes go, and nothing more.
pub fn is_plain_path(path: &str) -> bool {
    let plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_".contains(&byte));
    plain && path.starts_with('/') && path.len() <= 128
}

impl Host for DeliveryHost {
    fn push_only(&mut self) {
        self.push_only = true;
    }

    fn no_samples(&mut self) {
        self.no_samples = true;
    }

    fn node_samples(&mut self) {
        self.node_samples = true;
    }

    fn main_path(&mut self, path: String) {
        self.main_path = path;
    }

    fn take_news(&mut self) -> News {
        self.news.take().unwrap_or(News { events: Vec::new(), incidents: Vec::new(), jobs: Vec::new() })
    }

    fn send_also(&mut self, path: String, bytes: Vec<u8>) -> Result<(), String> {
        if !is_plain_path(&path) {
            return Err("a path starts with /, and has up to 128 letters, digits, /, - and _".into());
        } else if self.extra_requests.len() >= MAX_EXTRA_REQUESTS {
            return Err(format!("a batch may have {MAX_EXTRA_REQUESTS} more requests"));
        }
        self.extra_requests.push((path, bytes));
        Ok(())
    }
}
