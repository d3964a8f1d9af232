"""Every code, with its message. A code never changes its meaning, though its message may be reworded.

A name in braces is a fact, and `side` is the picture that the notice's field belongs to. The cause comes
first. Each part after a bar is left out unless all its facts are given. A field's name stands in backticks.
`make docs` writes docs/codes.md from this.
"""

# Why little or nothing is trusted, by rank. Such a notice comes first, and its code is the `distrust`.
CAUSES = {
    "blank_image": "{side}: the {part} is one flat colour, with nothing in it to match.| Check the file.",
    "judge_failed": "{model}'s judge failed, so nothing is trusted: {cause}",
    "plug_in_doubt": "{cause}",
    "too_little_detail": "Too few points were found to match: an image has hardly any detail.",
    "no_warp": "No warp was found between the images.| They may not overlap, or may differ too much in "
    "viewpoint or appearance.| For two different objects of one kind, {retry_with}.",
    "scene_unconfirmed": "Too little agrees to be sure that the images show one scene.| For two different "
    "objects of one kind, {retry_with}.",
    "ambiguous_scene": "The scene repeats or is symmetric, so other warps fit about as well.| Include some "
    "surroundings that both images show.",
    "fixed_to_camera": "What agrees lies in the same place on both images, and may be fixed to the camera.| "
    "Make such marks transparent.",
    "chance_matches": "No more of the given matches follow the scene than would if they were shuffled.| "
    "Check that each is an index into a's points and then one into b's, from 0.",
    "nothing_distinct": "The images look unrelated: what they have in common is fixed to the camera, or "
    "looks the same all over.",
    "unrelated_images": "The images look unrelated (related is {related:.2f}).| If they do show one kind of "
    "object, give a `box` around it; there is none on {without_box}.",
    "maybe_unrelated": "The images may be unrelated: related is only {related:.2f}.| If they do show one "
    "kind of object, give a `box` around it; there is none on {without_box}.",
    "no_confidence": "{model} has no confidence.| `certmatch calibrate --confidence` fits one.",
}
TRANSFORM_CAUSES = {
    "too_few_matches": "The transform takes {needed} matches, and there are {matches}.",
    "collinear_points": "The matched points lie on one line, which leaves the transform open.| Add points "
    "off that line|, or {retry_with}|.",
    "no_consensus": "Too few matches agree on one transform.",
    "transform_misfit": "The transform misses {missed:.0%} of the overlap.| The scene has depth or bends|, "
    "or needs a more general one: {retry_with}|.",
    "points_disagree": "The points put the transform {gap:.1f} px from where the images do.",
}
DISTRUST = {
    "low_confidence": "Its confidence is under `min_confidence`, or is 0.",
    "not_certified": "It is confident, but it changed partner under noise.",
    "not_proved": "It is confident, but it could change partner within `max_error`.",
}
WARNINGS = {
    "mirror_image": "Image b is a mirror image of a, and only pairs that follow the mirror are trusted.",
    "outside_box": "{side}: points {points} lie outside the box, and take the features of its border.",
    "points_at_origin": "{side}: points {points} lie at (0, 0), which is how detectors write an undetected "
    "point.| Leave them out unless they are real.",
    "points_at_size": "{side}: points {points} lie at the image's size.| Leave them out unless they are "
    "real.",
    "duplicate_points": "{side}: points {points} are duplicates, so their partners are interchangeable.| "
    "Send each position once.",
    "crowded_points": "{side}: points {points} lie too close together for sigma {sigma:.3g} px, so noise can "
    "swap them.| A smaller sigma would help.",
    "small_object": "{side}: the points cover a small part of the image, which is seen at low resolution.| "
    "Give a `box` around the object, but not one made from the points: that is outside the guarantee.",
    "box_from_points": "{side}: the box is the extent of the points.| If it was made from them, it moves "
    "when they do, and that is outside the guarantee.",
    "points_inexact": "auto chose scene, which matches only points within a few pixels of their true place.| "
    "For points that were placed less exactly, {retry_with}.",
    "unrelated_templates": "These look unrelated to every other template, so check them: {templates}.",
    "tolerance_unused": "The `tolerance` was not used.| It is for transferred points and transforms.",
    "invalid_answers": "The matcher gave no valid answer in {failed} of {samples} samples.| An answer lists, "
    "for each point of a, a different index in b, or -1; a numerical error counts as none.",
    "guarantee_lapsed": "The model's precision guarantee was tested with another release's confidence.| Run "
    "`certmatch calibrate --precision` again.",
    "guarantee_untested": "The model's precision guarantee was not tested with this `{option}`.",
    "workers_disagree": "Workers run different versions of {model} ({versions}).| Its answers depend on "
    "which takes the job, so give all of them the same weights.",
    "job_restarted": "This job was started again after an interruption, and these had changed: {changed}.| "
    "The result holds for what `provenance` and `noise` name.",
    "uncoded": "Stored or sent with a message alone.",
}
READING_WARNINGS = {
    "other_image_name": "the points were labelled on {labelled_on!r}, and the image is {image!r}.",
    "low_scores": "points {points} were kept, though the file's score is under {score}.",
    "maybe_per_cent": "all points lie between 0 and 100.| If they are per cent, state the `frame`.",
    "constant_axis": "all points have the same x or the same y.| Check that the file has a column for each.",
    "maybe_several_objects": "all rows were read as one object|, though the column {column!r} groups them|, "
    "though the header comes {headers} times|.",
    "columns_guessed": "no header names the columns, so they were read as {columns} and so on.",
}
ABSTENTIONS = {
    "empty_core": "No pair won a majority of the selection samples, so nothing is matched.| If the images do "
    "share points, a smaller sigma would help.| To match them whole, {retry_with}.",
    "no_majority": "Only {count} of {samples} noisy matches kept {required} of the {pairs} pairs, which does "
    "not prove a majority.| Points {unstable_points} of a kept changing partner; leaving them out would "
    "help.| A smaller sigma would steady the match.| Similarity {similarity:g} holds.| It stopped early "
    "because `target_radius` {ruled_out:g} is out of reach; a smaller radius may still hold.| At this rate "
    "it would be certified if you {retry_with}.",
}
BAD_INPUT = {
    "invalid_json": "{cause}",
    "json_too_deep": "the JSON is nested deeper than the limit of {limit}",
    "json_too_long": "the JSON holds too many values; the limit is {limit} points a side",
    "missing_field": "missing|; {hint}",
    "unknown_field": "no such field|; {hint}",
    "invalid_value": "{cause}",
    "wrong_length": "its length is {length}, for {keypoints} keypoints|; keep their order, with null for a "
    "missing one",
    "conflicting_fields": "give this or `{other}`, not both|; {retry_with}",
    "needs_keypoints": "it needs keypoints on {where}|; or else {retry_with}",
    "unknown_model": "no model is named {model!r}; there are {models}",
    "model_failed": "{model} failed to load: {cause}",
    "unsupported_by_model": "{model} cannot {ability}|; these can: {models}|; {hint}|; {retry_with}",
    "too_few_samples": "{samples} can never certify at alpha {alpha}|; {retry_with} or more",
    "too_many_samples": "{samples} is over the limit of {limit} for noise on {noise}|; {retry_with}",
    "too_slow": "the job would need about {seconds:time} on the present workers, and the deadline is "
    "{deadline:time}|; {fitting} samples would fit, or more with fewer points|: {retry_with}",
    "too_few_points": "it has {points} points, and needs at least {needed}|; to have points found or "
    "transferred, {retry_with}",
    "too_many_points": "{points} points is over the limit of {limit}| for {model}|; on two views of a scene, "
    "{retry_with}",
    "over_limit": "{count} is over the limit of {limit} {unit}",
    "normalised_points": "the points lie in [0, 1] on the {size:size} image|; multiply normalised points by "
    "its size, or state the `frame`",
    "point_outside_image": "({x:g}, {y:g}) lies outside the {size:size} image|; {hint}",
    "inverted_box": "a box is (x0, y0, x1, y1) with x0 < x1 and y0 < y1, not (x, y, width, height)",
    "box_outside_image": "the box lies far outside the {size:size} image",
    "tiny_box": "the box is under two pixels wide or high|; give it in pixels, not normalised",
    "unknown_image_format": "not an image in a known format ({formats})|: it seems to be {hint}",
    "damaged_image": "the image cannot be decoded: {cause}",
    "too_many_pixels": "it has too many pixels|: {size:size} is over the limit of {limit:pixels}",
    "too_many_channels": "its first page is a volume|; save each slice as a page",
    "costly_image": "{cause}",
    "costly_files": "reading its files takes over the limit of {limit:g} {unit}",
    "damaged_file": "one of its files is damaged, and crashed the reader",
    "unknown_image_id": "no such image; it may have expired or been deleted",
    "unreadable_keypoints": "{cause}",
    "choose_object": "the file holds {count} objects| on {image!r}|, and no object {asked}|; choose one with "
    "`object`: {objects}",
    "other_image": "the object was labelled on {labelled_on!r}, and the image is {image!r}|; this image has "
    "{objects}|; {hint}",
    "other_image_size": "the file was labelled on a {labelled_on:size} image, and this one is {size:size} as "
    "displayed|; {hint}",
    "unknown_frame": "these may not be pixels from the top left: {cause}|; convert them, or state the "
    "`frame`",
    "maybe_millimetres": "no number is over {largest:g} on a {size:size} image, so they are not pixels but "
    "perhaps millimetres|; divide them by the size of a pixel or, if they are pixels, state the `frame` as "
    "y_up",
    "webhook_not_allowed": "{cause}",
    "idempotency_key_reused": "this key was already used for a different request",
    "needs_service": "this needs a service, and the job runs in process",
}
REFUSALS = {
    400: {
        "malformed_form": "not a form that can be read: {cause}",
        "incomplete_body": "the request ended before its body did",
    },
    401: {"bad_api_key": "send a valid API key as `Authorization: Bearer <key>`"},
    403: {
        "foreign_host": "this service does not answer for the host {host!r}|; if it is yours, add it to "
        "CERTMATCH_ALLOWED_HOSTS",
        "foreign_page": "a page from {origin!r} may not change anything here|; if it is yours, add it to "
        "CERTMATCH_ALLOWED_HOSTS",
    },
    404: {
        "no_such_job": "no such job; it may have expired or been deleted",
        "no_such_image": BAD_INPUT["unknown_image_id"],
        "no_such_route": "no such route|; /docs lists them",
    },
    405: {"wrong_method": "this route does not take {method}"},
    408: {"body_stalled": "the body stopped for {seconds:g} s, or came at under {least_rate} B/s"},
    409: {
        "no_result": "the job is {job_status}, and has no result to draw",
        "no_transform": "the job's result has no transform",
        "unreadable_job": "this job is damaged, or was stored by a later release of certmatch",
    },
    413: {"too_large": "{what} is over the limit of {limit:bytes}"},
    422: BAD_INPUT,
    429: {
        "queue_full": "{whose} is full, with {jobs} jobs",
        "quota_full": "{whose} is full|; delete finished jobs or stored images, or wait for them to expire",
        "too_many_requests": "too many requests are open under this key",
        "too_much_traffic": "too many bytes are on their way to or from this service|; try again",
    },
    500: {"internal_error": "an unexpected error; the service's log has the cause"},
    503: {
        "no_worker": "{cause}",
        "interrupted": "the reading of the request was interrupted|; send it again",
        "store_full": "{cause}|; delete finished jobs, or give it more space",
        "store_unsuitable": "{cause}",
        "store_unavailable": "the job store cannot be reached",
    },
}
JOB_ERRORS = {
    "job_crashed": "{exception}: {cause}",
    "worker_died": "the worker died or hung in each of {tries} tries at this job, perhaps for lack of memory",
    "past_deadline": "the job ran past its deadline of {deadline:g} s",
    "model_not_offered": "no worker offered the model {model} for noise on {noise} within the deadline",
}
CLIENT_ERRORS = {
    "unreadable_file": "{cause}",
    "canceled": "the job was canceled",
    "unreachable": "cannot reach {address}: {cause}",
    "unexpected_reply": "{address} did not answer as a certmatch service does|: HTTP {http_status}|: {cause}",
    "proxy_limit": "a proxy before the service refuses a request of this size (HTTP 413).| Send smaller "
    "images, or have its limit raised: in nginx, client_max_body_size",
}

BY_PLACE = {
    "cause": CAUSES | TRANSFORM_CAUSES,
    "distrust": DISTRUST,
    "notice": WARNINGS | READING_WARNINGS,
    "abstention": ABSTENTIONS,
    **{str(status): codes for status, codes in REFUSALS.items()},
    "job": JOB_ERRORS,
    "Python": CLIENT_ERRORS,
}
MESSAGES = {code: message for codes in BY_PLACE.values() for code, message in codes.items()}
STATUSES = {code: status for status, codes in REFUSALS.items() for code in codes}
