//! What a sink makes of the latest values and of all the news so far, for `accelmon plugin test`.

use super::Sink;
use super::encode::Rows;
use super::news::NewsCursor;
use anyhow::anyhow;
use std::sync::Arc;

pub struct Preview {
    /// With the bytes that open and close a file.
    pub bytes: Vec<u8>,
    /// Each with its path.
    pub extra_requests: Vec<(String, Vec<u8>)>,
}

impl Sink {
    pub async fn preview(self: Arc<Self>) -> anyhow::Result<Preview> {
        let (news, _) = NewsCursor::before_all().next_batch(self.sandbox().services())?;
        let encoded = self.encode(Rows::Preview(&news)).await.map_err(|error| anyhow!(error.message))?;
        Ok(Preview { bytes: encoded.bytes, extra_requests: encoded.extra_requests })
    }
}
