//! Building and executing a model.

use super::{Answer, Handle};
use crate::bindings::ascend::{Executor, HostModel, QueueDirection, Task, TaskId};
use crate::interfaces::device_work::DeviceWorkHost;
use accelmon_protocols::ascend::{Id, ModelCall, Reply, Request, Result};

impl HostModel for DeviceWorkHost<'_> {
    async fn bind_stream(&mut self, model: Handle, stream: Handle, head: bool) -> Answer<()> {
        self.call_with_stream(model, stream, |stream| ModelCall::Bind { stream, head }).await
    }

    async fn unbind_stream(&mut self, model: Handle, stream: Handle) -> Answer<()> {
        self.call_with_stream(model, stream, ModelCall::Unbind).await
    }

    async fn end_graph(&mut self, model: Handle, stream: Handle, flags: Option<u32>) -> Answer<()> {
        self.call_with_stream(model, stream, |stream| ModelCall::EndGraph(stream, flags)).await
    }

    async fn execute(&mut self, model: Handle, stream: Handle) -> Answer<()> {
        self.call_with_stream(model, stream, ModelCall::Execute).await
    }

    async fn load_complete(&mut self, model: Handle) -> Answer<()> {
        ask!(self, model, self.about(&model, ModelCall::LoadComplete)?)
    }

    async fn set_executor(&mut self, model: Handle, executor: Executor) -> Answer<()> {
        ask!(self, model, self.about(&model, ModelCall::SetExecutor { ai_cpu: executor == Executor::AiCpu })?)
    }

    async fn abort(&mut self, model: Handle) -> Answer<()> {
        ask!(self, model, self.about(&model, ModelCall::Abort)?)
    }

    async fn bind_queue(&mut self, model: Handle, queue: u32, direction: QueueDirection) -> Answer<()> {
        ask!(
            self,
            model,
            self.about(&model, ModelCall::BindQueue { queue, output: direction == QueueDirection::Output })?
        )
    }

    async fn id(&mut self, model: Handle) -> Answer<u32> {
        ask!(self, model, self.about(&model, ModelCall::Id)?, Reply::Number(id) => id)
    }

    async fn last_task(&mut self, model: Handle) -> Answer<TaskId> {
        let request = self.about(&model, ModelCall::LastTask)?;
        ask!(self, model, request, Reply::TaskId { task, stream } => TaskId { task, stream_id: stream })
    }

    async fn tasks(&mut self, model: Handle) -> Answer<Vec<Task>> {
        let request = self.about(&model, ModelCall::Tasks)?;
        ask!(self, model, request, Reply::Tasks(tasks) => tasks.into_iter().map(Into::into).collect())
    }

    released_on_drop!();
}

impl DeviceWorkHost<'_> {
    fn about(&self, model: &Handle, call: ModelCall) -> wasmtime::Result<Result<Request>> {
        Ok(Ok(Request::Model(self.id_of(model)?, call)))
    }

    async fn call_with_stream(
        &mut self,
        model: Handle,
        stream: Handle,
        call: impl FnOnce(Id) -> ModelCall,
    ) -> Answer<()> {
        let id = self.id_of(&model)?;
        let stream = self.id_beside(&model, &stream)?;
        ask!(self, model, stream.map(|stream| Request::Model(id, call(stream))))
    }
}
