//! Asks the node's BMC, over Redfish, how its power supplies, fans and sensors are.

use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, endpoints, export, health};
use serde_json::Value;

const ENDPOINT: &str = "bmc";
/// A collection whose pages never end must not use up the whole timeout.
const MAX_PAGES: usize = 20;

/// Where a chassis tells of one side of its health. Older BMCs have a single resource that lists every part, and newer
/// ones have a subsystem that links to each.
struct Area {
    single: &'static str,
    lists: [&'static str; 3],
    subsystem: &'static str,
    collection: &'static str,
    redundancy: &'static str,
}

const AREAS: [Area; 2] = [
    Area {
        single: "Power",
        lists: ["PowerSupplies", "Voltages", "Redundancy"],
        subsystem: "PowerSubsystem",
        collection: "PowerSupplies",
        redundancy: "PowerSupplyRedundancy",
    },
    Area {
        single: "Thermal",
        lists: ["Fans", "Temperatures", "Redundancy"],
        subsystem: "ThermalSubsystem",
        collection: "Fans",
        redundancy: "FanRedundancy",
    },
];

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Redfish {
    ignore: Vec<String>,
}

struct Part {
    name: String,
    /// `OK`, `Warning`, `Offline` or `Critical`.
    health: String,
}

impl Part {
    fn new(chassis: &Value, name: &str, health: &str) -> Self {
        let chassis = chassis["Id"].as_str().unwrap_or("chassis");
        Self { name: format!("{chassis}/{}", name.trim()), health: health.trim().into() }
    }
}

/// What has been read so far. One resource that cannot be read must not hide a fault in another.
#[derive(Default)]
struct Survey {
    parts: Vec<Part>,
    errors: Vec<String>,
}

impl Diagnostic for Redfish {
    fn describe(&mut self) -> Result<Description> {
        if !endpoints::names().iter().any(|name| name == ENDPOINT) {
            return Err(format!("it needs [endpoints.{ENDPOINT}] in its sidecar").into());
        }
        let description = health::every(60.0, "The BMC finds the power supplies, fans and sensors healthy");
        Ok(Description { scope: Scope::Node, ..description })
    }

    fn run(&mut self, _: &Run) -> Result<Outcome> {
        let mut survey = Survey::default();
        let root = get("")?;
        for chassis in survey.members(&root["Chassis"]) {
            for area in &AREAS {
                survey.read_area(&chassis, area);
            }
            survey.add_whole(&chassis, &chassis);
        }
        let Survey { mut parts, errors } = survey;
        parts.retain(|part| !self.ignore.iter().any(|name| name.trim().eq_ignore_ascii_case(&part.name)));
        let faulty: Vec<_> = parts.iter().filter(|part| !part.health.eq_ignore_ascii_case("OK")).collect();
        let faults = faulty.iter().map(|part| format!("{}: {}", part.name, part.health));
        let reason = faults.chain(errors.iter().cloned()).collect::<Vec<_>>().join("; ");
        if faulty.iter().any(|part| part.health.eq_ignore_ascii_case("Critical")) {
            Ok(Outcome::fail(reason).action("read the BMC's event log, and replace the part"))
        } else if !faulty.is_empty() {
            Ok(Outcome::warn(reason))
        } else if !errors.is_empty() {
            Err(reason.into())
        } else if parts.is_empty() {
            Err("the BMC tells the health of no power supply, fan or sensor".into())
        } else {
            Ok(Outcome::pass(format!("healthy parts: {}", parts.len())))
        }
    }
}

impl Survey {
    fn read_area(&mut self, chassis: &Value, area: &Area) {
        // The single resource goes first, since it takes one request.
        if let Some(resource) = self.follow(&chassis[area.single]) {
            for list in area.lists {
                self.add(chassis, list, items(&resource[list]));
            }
        } else if let Some(subsystem) = self.follow(&chassis[area.subsystem]) {
            let members = self.members(&subsystem[area.collection]);
            self.add(chassis, area.collection, &members);
            self.add(chassis, area.redundancy, items(&subsystem[area.redundancy]));
            self.add_whole(chassis, &subsystem);
        }
    }

    /// An empty bay and a sensor that is switched off have no health.
    fn add(&mut self, chassis: &Value, kind: &str, parts: &[Value]) {
        for listed in parts {
            // Some BMCs list only a link to each part.
            let is_link = listed.as_object().is_some_and(|keys| keys.len() == 1);
            let linked = if is_link { self.follow(listed) } else { None };
            let part = linked.as_ref().unwrap_or(listed);
            let health = match (part["Status"]["State"].as_str(), part["Status"]["Health"].as_str()) {
                (Some("UnavailableOffline"), None) => "Offline",
                (Some("Absent"), _) | (_, None) => continue,
                (_, Some(health)) => health,
            };
            self.parts.push(Part::new(chassis, part["Name"].as_str().unwrap_or(kind), health));
        }
    }

    /// The health of a chassis or subsystem covers parts that are not read here, such as a newer BMC's many sensors. It
    /// is left out if a part explains it, so that ignoring that part is enough.
    fn add_whole(&mut self, chassis: &Value, whole: &Value) {
        let prefix = Part::new(chassis, "", "").name;
        for health in ["Health", "HealthRollup"].iter().filter_map(|key| whole["Status"][key].as_str()) {
            let found = Part::new(chassis, whole["Name"].as_str().unwrap_or("as a whole"), health);
            if !self.parts.iter().any(|part| part.name.starts_with(&prefix) && part.health == found.health) {
                self.parts.push(found);
            }
        }
    }

    /// Every resource of the collection that `link` leads to.
    fn members(&mut self, link: &Value) -> Vec<Value> {
        let mut members = Vec::new();
        let mut next_page = self.follow(link);
        for _ in 0..MAX_PAGES {
            let Some(page) = next_page else { return members };
            members.extend(items(&page["Members"]).iter().filter_map(|member| self.follow(member)));
            next_page = self.fetch(&page["Members@odata.nextLink"]);
        }
        self.errors.push(format!("a collection has {MAX_PAGES} pages or more"));
        members
    }

    fn follow(&mut self, link: &Value) -> Option<Value> {
        self.fetch(&link["@odata.id"])
    }

    fn fetch(&mut self, path: &Value) -> Option<Value> {
        get(path.as_str()?).inspect_err(|error| self.errors.push(error.to_string())).ok()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A link begins with the endpoint's own path, `/redfish/v1`, so the host takes it as it is. After a `#`, it points to
/// a part of the resource.
fn get(link: &str) -> Result<Value> {
    let (path, pointer) = link.split_once('#').unwrap_or((link, ""));
    let shown = if path.is_empty() { "its service root" } else { path };
    let reply = endpoints::get(ENDPOINT, path)?;
    if reply.status != 200 {
        return Err(format!("the BMC answered {} for {shown}", reply.status).into());
    }
    let parsed = serde_json::from_slice::<Value>(&reply.body);
    let mut resource = parsed.map_err(|error| format!("the BMC sent no JSON for {shown}: {error}"))?;
    Ok(resource.pointer_mut(pointer).ok_or_else(|| format!("the BMC has nothing at {link}"))?.take())
}

export!(diagnostic: Redfish);
