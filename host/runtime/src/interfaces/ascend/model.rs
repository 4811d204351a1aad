//! Building and executing a model.

use super::{Answer, Handle};
use crate::bindings::ascend::{Executor, HostModel, QueueDirection, Task, TaskId};
use crate::interfaces::device_work::DeviceWorkHost;
use accelmon_protocols::ascend::{AscendRequest, Id, ModelCall};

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
        self.call_model(model, ModelCall::LoadComplete).await
    }

    async fn set_executor(&mut self, model: Handle, executor: Executor) -> Answer<()> {
        self.call_model(model, ModelCall::SetExecutor { ai_cpu: executor == Executor::AiCpu }).await
    }

    async fn abort(&mut self, model: Handle) -> Answer<()> {
        self.call_model(model, ModelCall::Abort).await
    }

    async fn bind_queue(&mut self, model: Handle, queue: u32, direction: QueueDirection) -> Answer<()> {
        self.call_model(model, ModelCall::BindQueue { queue, output: direction == QueueDirection::Output }).await
    }

    async fn id(&mut self, model: Handle) -> Answer<u32> {
        self.call_about(&model, AscendRequest::ModelId).await
    }

    async fn last_task(&mut self, model: Handle) -> Answer<TaskId> {
        let ids = self.call_about(&model, AscendRequest::LastTask).await?;
        Ok(ids.map(|(task, stream_id)| TaskId { task, stream_id }))
    }

    async fn tasks(&mut self, model: Handle) -> Answer<Vec<Task>> {
        let tasks = self.call_about(&model, AscendRequest::Tasks).await?;
        Ok(tasks.map(|tasks| tasks.into_iter().map(Into::into).collect()))
    }

    released_on_drop!();
}

impl DeviceWorkHost<'_> {
    async fn call_model(&mut self, model: Handle, call: ModelCall) -> Answer<()> {
        self.call_about(&model, move |id, reply| AscendRequest::Model(id, call, reply)).await
    }

    async fn call_with_stream(
        &mut self,
        model: Handle,
        stream: Handle,
        call: impl FnOnce(Id) -> ModelCall,
    ) -> Answer<()> {
        match self.id_beside(&model, &stream)? {
            Ok(stream) => self.call_model(model, call(stream)).await,
            Err(fault) => Ok(Err(fault.into())),
        }
    }
}
