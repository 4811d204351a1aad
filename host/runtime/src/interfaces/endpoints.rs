//! `accelmon:plugin/endpoints`.

use crate::bindings::endpoints::{Host, Request, Response};
use crate::reach::Reach;
use std::time::Duration;

pub struct EndpointsHost<'a> {
    pub reach: &'a Reach,
    pub timeout: Duration,
}

impl Host for EndpointsHost<'_> {
    fn names(&mut self) -> Vec<String> {
        self.reach.endpoint_names()
    }

    async fn send(&mut self, name: String, request: Request) -> Result<Response, String> {
        self.reach.send(&name, request, self.timeout).await.map_err(|error| format!("{error:#}"))
    }
}
