//! The Windows service manager.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use windows_service::service::{
    Service, ServiceAccess, ServiceAction, ServiceActionType, ServiceControl, ServiceControlAccept,
    ServiceErrorControl, ServiceExitCode, ServiceFailureActions, ServiceFailureResetPeriod, ServiceInfo,
    ServiceStartType, ServiceState, ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{self, ServiceControlHandlerResult, ServiceStatusHandle};
use windows_service::service_manager::{ServiceManager, ServiceManagerAccess};

use super::Definition;
use crate::collector::{Event, Events};
use crate::locked;

const RESTART_WAIT: Duration = Duration::from_secs(5);
/// A first start compiles the plugins, and a stop waits for the requests in flight.
const PENDING_MAX: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(50);

static STATUS: OnceLock<ServiceStatusHandle> = OnceLock::new();
/// The manager calls a plain function, on a thread of its own.
static WORK: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

fn open(name: &str, access: ServiceAccess) -> windows_service::Result<Service> {
    ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CONNECT)?.open_service(name, access)
}

fn command_line(name: &str) -> Option<String> {
    let config = open(name, ServiceAccess::QUERY_CONFIG).ok()?.query_config().ok()?;
    Some(config.executable_path.display().to_string()).filter(|line| line.contains(&format!("--service={name}")))
}

pub fn runs_in(name: &str, data_dir: &Path) -> bool {
    command_line(name).is_some_and(|line| line.to_lowercase().contains(&data_dir.display().to_string().to_lowercase()))
}

pub fn describe(Definition { program, arguments, .. }: &Definition) -> Result<String> {
    let words = [program.as_os_str()].into_iter().chain(arguments.iter().map(OsString::as_os_str));
    Ok(words.map(|word| format!("\"{}\"", word.display())).collect::<Vec<_>>().join(" ") + "\n")
}

pub fn install(Definition { name, program, arguments, user, data_dir, .. }: &Definition) -> Result<()> {
    ensure!(user.is_none(), "the service runs as LocalSystem; another account is set in the Services console");
    let info = ServiceInfo {
        name: name.into(),
        display_name: name.into(),
        service_type: ServiceType::OWN_PROCESS,
        start_type: ServiceStartType::AutoStart,
        error_control: ServiceErrorControl::Normal,
        executable_path: program.clone(),
        launch_arguments: arguments.clone(),
        dependencies: Vec::new(),
        account_name: None,
        account_password: None,
    };
    let access = ServiceAccess::CHANGE_CONFIG | ServiceAccess::START;
    let register = || {
        let service = match runs_in(name, data_dir) {
            true => open(name, access).and_then(|service| service.change_config(&info).map(|()| service))?,
            false => ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CREATE_SERVICE)?
                .create_service(&info, access)?,
        };
        service.set_description("edgebus log collector")?;
        // The last action is repeated for every later failure.
        let actions = Some(vec![ServiceAction { action_type: ServiceActionType::Restart, delay: RESTART_WAIT }]);
        let reset_period = ServiceFailureResetPeriod::Never;
        service.update_failure_actions(ServiceFailureActions { reset_period, reboot_msg: None, command: None, actions })
    };
    register().with_context(|| {
        format!("cannot install the service {name}; that takes an administrator, and a name that is free")
    })
}

/// Waits until the service has left the states that `is_passing` names, and gives the one it is in.
fn settle(service: &Service, is_passing: impl Fn(ServiceState) -> bool) -> Result<ServiceState> {
    let deadline = std::time::Instant::now() + PENDING_MAX;
    loop {
        let state = service.query_status()?.current_state;
        if !is_passing(state) {
            return Ok(state);
        }
        ensure!(std::time::Instant::now() < deadline, "the service stays in the state {state:?}");
        std::thread::sleep(POLL);
    }
}

pub fn uninstall(name: &str) -> Result<()> {
    command_line(name).with_context(|| format!("{name} is no service that edgebus has installed"))?;
    let service = open(name, ServiceAccess::STOP | ServiceAccess::QUERY_STATUS | ServiceAccess::DELETE);
    let service = service.context("that takes an administrator")?;
    if settle(&service, |state| state == ServiceState::StartPending)? == ServiceState::Running {
        service.stop()?;
    }
    settle(&service, |state| state != ServiceState::Stopped)?;
    Ok(service.delete()?)
}

pub fn start(name: &str) -> Result<()> {
    let service = open(name, ServiceAccess::START | ServiceAccess::QUERY_STATUS)
        .context("starting the service takes an administrator")?;
    if settle(&service, |state| state == ServiceState::StopPending)? == ServiceState::Stopped {
        service.start::<&str>(&[])?;
    }
    let state = settle(&service, |state| state == ServiceState::StartPending)?;
    ensure!(state == ServiceState::Running, "the service has not started; log/edgebus.log in the data folder says why");
    Ok(())
}

windows_service::define_windows_service!(service_entry, service_main);

fn service_main(_: Vec<OsString>) {
    let work = locked(&WORK).take();
    work.into_iter().for_each(|work| work());
}

/// Returns when the service has stopped.
pub fn host(
    name: &str,
    events: Events,
    collect: impl FnOnce(Events) -> Result<ExitCode> + Send + 'static,
) -> Result<ExitCode> {
    let (sender, own_name) = (events.0.clone(), name.to_owned());
    let obey = move |control| {
        match control {
            ServiceControl::Stop | ServiceControl::Shutdown => {
                report(ServiceState::StopPending, true);
                let _ = sender.send(Event::Stop);
            }
            ServiceControl::Interrogate => {}
            _ => return ServiceControlHandlerResult::NotImplemented,
        }
        ServiceControlHandlerResult::NoError
    };
    *locked(&WORK) = Some(Box::new(move || {
        if service_control_handler::register(own_name, obey).is_ok_and(|handle| STATUS.set(handle).is_ok()) {
            report(ServiceState::StartPending, true);
            report_stopped(collect(events).is_ok());
        }
    }));
    windows_service::service_dispatcher::start(name, service_entry)
        .context("only the service manager can start a service")?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn report_up() {
    report(ServiceState::Running, true);
}

/// A service that ends without saying so is taken to have crashed, and is started again.
pub fn report_stopped(is_success: bool) {
    report(ServiceState::Stopped, is_success);
}

fn report(current_state: ServiceState, is_success: bool) {
    let accepted = ServiceControlAccept::STOP | ServiceControlAccept::SHUTDOWN;
    let is_pending = matches!(current_state, ServiceState::StartPending | ServiceState::StopPending);
    let status = ServiceStatus {
        service_type: ServiceType::OWN_PROCESS,
        current_state,
        controls_accepted: if current_state == ServiceState::Running {
            accepted
        } else {
            ServiceControlAccept::empty()
        },
        exit_code: if is_success { ServiceExitCode::NO_ERROR } else { ServiceExitCode::ServiceSpecific(1) },
        checkpoint: 0,
        wait_hint: if is_pending { PENDING_MAX } else { Duration::ZERO },
        process_id: None,
    };
    // Nothing is left to tell a failure to.
    let _ = STATUS.get().map(|handle| handle.set_service_status(status));
}
