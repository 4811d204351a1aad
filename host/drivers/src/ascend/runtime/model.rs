//! A plugin's requests about a model.

use super::{RuntimeSession, tasks};
use accelmon_protocols::ascend::{Id, ModelCall, ResourceKind, Result, Task};
use accelmon_protocols::compute::ErrorKind::{Invalid, Unsupported};

impl RuntimeSession {
    pub(super) fn call_model(&mut self, id: Id, call: ModelCall) -> Result<()> {
        let Self { api, resources } = self;
        let model = resources.handle(id, ResourceKind::Model)?;
        match call {
            ModelCall::Bind { stream, head } => {
                let handle = resources.handle(stream, ResourceKind::PersistentStream)?;
                // A stream that was bound before may keep its old tasks, whose resources may have been destroyed.
                Invalid.unless(!resources.entry(stream)?.was_bound, || "a stream is bound only once".into())?;
                api.bind(model, handle, head)?;
                let bound = resources.entry(stream)?;
                bound.model = Some(id);
                bound.was_bound = true;
                resources.entry(id)?.uses.insert(stream);
            }
            ModelCall::Unbind(stream) => {
                Invalid.unless(!resources.is_used(id), || "the model may be running; synchronize first".into())?;
                api.unbind(model, resources.handle(stream, ResourceKind::PersistentStream)?)?;
                resources.entry(stream)?.model = None;
            }
            ModelCall::EndGraph(stream, flags) => {
                Invalid.unless(resources.entry(stream)?.model == Some(id), || {
                    "the stream is not bound to the model".into()
                })?;
                api.end_graph(model, resources.handle(stream, ResourceKind::PersistentStream)?, flags)?;
                resources.entry(id)?.is_ended = true;
            }
            // The order of these two steps is checked here, since the library would report a mistake as a device failure.
            ModelCall::LoadComplete => {
                Invalid.unless(resources.entry(id)?.is_ended, || "end the graph before completing the load".into())?;
                api.load_complete(model)?;
                resources.entry(id)?.is_loaded = true;
            }
            ModelCall::Execute(stream) => {
                Invalid
                    .unless(resources.entry(id)?.is_loaded, || "complete the load before executing the model".into())?;
                api.execute(model, resources.handle(stream, ResourceKind::Stream)?)?;
                resources.entry(stream)?.uses.extend([id, stream]);
            }
            ModelCall::SetExecutor { ai_cpu } => api.set_executor(model, ai_cpu)?,
            ModelCall::Abort => api.abort(model)?,
            ModelCall::BindQueue { queue, output } => api.bind_queue(model, queue, output)?,
        }
        Ok(())
    }

    pub(super) fn model_id(&mut self, id: Id) -> Result<u32> {
        self.api.model_id(self.resources.handle(id, ResourceKind::Model)?)
    }

    pub(super) fn last_task(&mut self, id: Id) -> Result<(u32, u32)> {
        self.api.last_task(self.resources.handle(id, ResourceKind::Model)?)
    }

    pub(super) fn tasks(&mut self, id: Id) -> Result<Vec<Task>> {
        let model = self.resources.handle(id, ResourceKind::Model)?;
        Unsupported.unless(self.api.reports_tasks, || "the library has no task-generation callback".into())?;
        Ok(tasks::of(model))
    }
}
