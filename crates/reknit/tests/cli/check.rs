use crate::project::{LAYER, Project};

#[test]
fn says_what_build_would_and_writes_nothing() {
    let broken = [
        LAYER.replace("%0, %zero", "%y, %zero"),
        LAYER.replace("stablehlo.maximum %0, %zero : !t", "\"my.op\"(%0) : (!t) -> !t"),
    ];
    for (text, status) in [(LAYER, 0), (&broken[0], 1), (&broken[1], 1)] {
        let project = Project::with_model(text);
        let check = project.run("check model.mlir --message-format json");
        assert_eq!((check.status, project.files()), (status, vec!["model.mlir".to_owned()]));
        let [mut checked, mut built] =
            [check, project.run("build model.mlir --message-format json")].map(|it| it.events());
        let [check_end, build_end] = [&mut checked, &mut built].map(|events| events.pop().unwrap());
        assert_eq!(checked, built);
        assert_eq!(check_end["event"], "checked");
        assert!(["ok", "ops", "bytes"].iter().all(|key| check_end[key] == build_end[key]));
    }
}
