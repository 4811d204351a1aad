//! The `RdcAPI` service: which code answers each call.

use super::proto::rdc_api_server::RdcApi;
use super::proto::*;
use super::status::RdcResult;
use super::{ClientKind, Rdc, devices};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response};

/// Each row is a call, its two messages, and an expression that gives the reply or the code of a refusal.
macro_rules! calls {
    (|$rdc:ident, $request:ident, $client:ident| $($call:ident($asks:ty) -> $reply:ident = $answer:expr;)+) => {
        #[tonic::async_trait]
        impl RdcApi for Rdc {
            type RegisterPolicyStream = ReceiverStream<tonic::Result<PolicyNotice>>;

            async fn register_policy(&self, group: Request<GpuGroup>) -> tonic::Result<Response<Self::RegisterPolicyStream>> {
                Ok(ReceiverStream::new(self.listen_to_policies(group.into_inner().group_id)).into())
            }

            $(
                #[allow(unused_variables, clippy::needless_update)]
                async fn $call(&self, request: Request<$asks>) -> tonic::Result<Response<$reply>> {
                    let $rdc = self;
                    let $client = ClientKind::of(&request);
                    let $request = request.into_inner();
                    let outcome: RdcResult<$reply> = $answer;
                    Ok(outcome.unwrap_or_else(|code| $reply { status: code as u32, ..Default::default() }).into())
                }
            )+
        }
    };
}

fn done((): ()) -> Done {
    Done { status: 0 }
}

calls! {
    |rdc, request, client|
    get_all_devices(Empty) -> Devices = Ok(Devices { status: 0, gpus: rdc.rdc_devices().physical() });
    get_device_attributes(Gpu) -> AttributesReply = rdc.attributes(request.gpu_index);
    get_component_version(LibraryQuery) -> Version = devices::library_version(request.component_index);
    get_mixed_component_version(ProgramQuery) -> Version = devices::program_version(request.component_id);
    get_topology(Gpu) -> TopologyReply = rdc.topology(request.gpu_index, client);
    get_link_status(Empty) -> LinkStatusReply = rdc.link_status(client);
    get_num_partition(Gpu) -> PartitionCount = rdc.partition_count(request.gpu_index);
    get_instance_profile(ProfileQuery) -> Profile = rdc.profile(&request);

    create_gpu_group(NewGpuGroup) -> CreatedGpuGroup = rdc.new_gpu_group(&request);
    add_to_gpu_group(NewMember) -> Done = rdc.add_member(&request).map(done);
    get_gpu_group_info(GpuGroup) -> GpuGroupInfo = rdc.gpu_group(request.group_id);
    get_group_all_ids(Empty) -> GpuGroupIds = Ok(rdc.gpu_group_ids());
    destroy_gpu_group(GpuGroup) -> Done = rdc.remove_gpu_group(request.group_id).await.map(done);

    create_field_group(NewFieldGroup) -> CreatedFieldGroup = rdc.new_field_group(request);
    get_field_group_info(FieldGroup) -> FieldGroupInfo = rdc.field_group(request.field_group_id);
    get_field_group_all_ids(Empty) -> FieldGroupIds = Ok(rdc.field_group_ids());
    destroy_field_group(FieldGroup) -> Done = rdc.remove_field_group(request.field_group_id).map(done);

    watch_fields(NewWatch) -> Done = rdc.watch(request).await.map(done);
    un_watch_fields(GroupPair) -> Done = rdc.unwatch(request).map(done);
    update_all_fields(Update) -> Done = rdc.update_all(request).await.map(done);
    get_latest_field_value(LatestQuery) -> LatestValue = rdc.latest(&request);
    get_field_since(SinceQuery) -> SinceValue = rdc.since(&request);

    start_job_stats(NewJob) -> Done = rdc.start_job(request).await.map(done);
    get_job_stats(Job) -> JobStats = rdc.job_stats(request.job_id, client).await;
    stop_job_stats(Job) -> Done = rdc.stop_job(request.job_id).await.map(done);
    remove_job(Job) -> Done = rdc.forget_job(request.job_id).await.map(done);
    remove_all_job(Empty) -> Done = rdc.forget_all_jobs().await.map(done);

    set_health(HealthWatch) -> Done = rdc.watch_health(&request).map(done);
    get_health(GpuGroup) -> WatchedHealth = rdc.watched_health(request.group_id);
    check_health(GpuGroup) -> HealthReply = rdc.health(request.group_id);
    clear_health(GpuGroup) -> Done = rdc.unwatch_health(request.group_id).map(done);

    set_policy(NewPolicy) -> Done = rdc.add_policy(&request).map(done);
    get_policy(GpuGroup) -> PolicyReply = rdc.policies_of(request.group_id);
    delete_policy(PolicyKey) -> Done = rdc.remove_policy(&request).map(done);
    un_register_policy(GpuGroup) -> Done = rdc.stop_listening(request.group_id).map(done);

    set_config(NewConfig) -> Done = rdc.set_config(request).await.map(done);
    get_config(GpuGroup) -> ConfigList = rdc.config_of(request.group_id).await;
    clear_config(GpuGroup) -> Done = rdc.clear_config(request.group_id).await.map(done);

    diagnostic_run(LevelRun) -> LevelReply = rdc.run_level(request, client).await;
    diagnostic_test_case_run(CaseRun) -> CaseReply = rdc.run_case(request, client).await;
}
