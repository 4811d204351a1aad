//! A plugin's requests about a model.

use super::{Session, tasks};
use accelmon_protocols::ascend::{Id, ModelCall, Result, Task, Thing};
use accelmon_protocols::compute::ErrorKind::{Invalid, Unsupported};

impl Session {
    pub(super) fn call_model(&mut self, id: Id, call: ModelCall) -> Result<()> {
        let Self { api, things } = self;
        let model = things.handle(id, Thing::Model)?;
        match call {
            ModelCall::Bind { stream, head } => {
                let handle = things.handle(stream, Thing::PersistentStream)?;
                // It may keep the tasks that it had, after what they use has been destroyed.
                Invalid.unless(!things.entry(stream)?.was_bound, || "a stream is bound only once".into())?;
                api.bind(model, handle, head)?;
                let bound = things.entry(stream)?;
                bound.model = Some(id);
                bound.was_bound = true;
                things.entry(id)?.uses.insert(stream);
            }
            ModelCall::Unbind(stream) => {
                Invalid.unless(!things.is_used(id), || "the model may be running; synchronize first".into())?;
                api.unbind(model, things.handle(stream, Thing::PersistentStream)?)?;
                things.entry(stream)?.model = None;
            }
            ModelCall::EndGraph(stream, flags) => {
                Invalid.unless(things.entry(stream)?.model == Some(id), || {
                    "the stream is not bound to the model".into()
                })?;
                api.end_graph(model, things.handle(stream, Thing::PersistentStream)?, flags)?;
                things.entry(id)?.is_ended = true;
            }
            // The library's code for these two mistakes is the one for a model that failed on the device.
            ModelCall::LoadComplete => {
                Invalid.unless(things.entry(id)?.is_ended, || "end the graph before completing the load".into())?;
                api.load_complete(model)?;
                things.entry(id)?.is_loaded = true;
            }
            ModelCall::Execute(stream) => {
                Invalid
                    .unless(things.entry(id)?.is_loaded, || "complete the load before executing the model".into())?;
                api.execute(model, things.handle(stream, Thing::Stream)?)?;
                things.entry(stream)?.uses.extend([id, stream]);
            }
            ModelCall::SetExecutor { ai_cpu } => api.set_executor(model, ai_cpu)?,
            ModelCall::Abort => api.abort(model)?,
            ModelCall::BindQueue { queue, output } => api.bind_queue(model, queue, output)?,
        }
        Ok(())
    }

    pub(super) fn model_id(&mut self, id: Id) -> Result<u32> {
        self.api.model_id(self.things.handle(id, Thing::Model)?)
    }

    pub(super) fn last_task(&mut self, id: Id) -> Result<(u32, u32)> {
        self.api.last_task(self.things.handle(id, Thing::Model)?)
    }

    pub(super) fn tasks(&mut self, id: Id) -> Result<Vec<Task>> {
        let model = self.things.handle(id, Thing::Model)?;
        Unsupported.unless(self.api.tells_tasks, || "the library has no task-generation callback".into())?;
        Ok(tasks::of(model))
    }
}
