// Which part of each image its pane shows. Places are in the pane's CSS pixels, and points in the image's.
import { $ } from "./dom.js";
import { work } from "./work.js";

const CLOSEST = 40; // CSS pixels for one of the image's

class Viewport {
  zoom = 1;
  centre = [0.5, 0.5]; // as a share of the image

  constructor(key) {
    this.key = key;
  }

  get pane() {
    return $(`#side-${this.key} .pane`);
  }

  /** Measures the pane, and keeps the image in it. The methods below rest on this. */
  settle() {
    const { image } = work()[this.key];
    if (image?.id !== this.imageId) Object.assign(this, { imageId: image?.id, zoom: 1 });
    this.rect = this.pane.getBoundingClientRect();
    this.room = [this.rect.width, this.rect.height];
    this.size = image?.size ?? [1, 1];
    const fitting = Math.min(...this.room.map((length, axis) => length / this.size[axis]));
    this.zoom = Math.max(Math.min(this.zoom, CLOSEST / fitting), 1);
    this.scale = fitting * this.zoom;
    this.centre = this.centre.map((share) => Math.min(Math.max(share, 0.5 / this.zoom), 1 - 0.5 / this.zoom));
    this.origin = this.centre.map((share, axis) => this.room[axis] / 2 - share * this.size[axis] * this.scale);
    this.seen = [...this.pointAt([-1, -1]), ...this.pointAt(this.room.map((length) => length + 1))];
    return this;
  }

  placeOf = ([x, y]) => [this.origin[0] + x * this.scale, this.origin[1] + y * this.scale];
  pointAt = (place) => place.map((value, axis) => (value - this.origin[axis]) / this.scale);
  shows = (point) =>
    Boolean(point) &&
    point[0] >= this.seen[0] &&
    point[1] >= this.seen[1] &&
    point[0] <= this.seen[2] &&
    point[1] <= this.seen[3];
  placesOf = (points) => points.filter(this.shows).map(this.placeOf);
  holds = (point) => point.every((value, axis) => value >= 0 && value <= this.size[axis]);
  middle = () => this.room.map((length) => length / 2);

  /** On the image, and to a hundredth of a pixel. */
  tidied = (point) => point.map((value, axis) => Math.min(Math.max(Math.round(value * 100) / 100, 0), this.size[axis]));

  lookAt(point) {
    this.centre = point.map((value, axis) => value / this.size[axis]);
    this.settle();
  }

  panBy(shift) {
    this.lookAt(this.pointAt(this.middle().map((value, axis) => value - shift[axis])));
  }

  zoomBy(factor, place = this.middle()) {
    const point = this.pointAt(place);
    this.zoom *= factor;
    const moved = this.settle().placeOf(point);
    this.panBy(place.map((value, axis) => value - moved[axis]));
  }
}

export const viewports = { a: new Viewport("a"), b: new Viewport("b") };
